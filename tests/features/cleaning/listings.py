"""Directories that each list the same firms, some with more care than others."""

import random

CAREFUL = {"registry": 0.97, "atlas": 0.85, "pages": 0.7, "forum": 0.55, "crawl": 0.45}


def listings(accuracy=CAREFUL, *, firms=80, copies=(), nulls=0.0, seed=0, source="source"):
    """Returns the rows as sent and as they should be. `copies` repeat all that the last source says."""
    chance, sent, right = random.Random(seed), [], []

    def phone():
        return "-".join(f"{chance.randrange(1000):03}" for _ in range(3))

    for firm in range(firms):
        true = phone()
        said = {name: true if chance.random() < share else phone() for name, share in accuracy.items()}
        for name, value in (said | dict.fromkeys(copies, [*said.values()][-1])).items():
            right.append({source: name, "firm": f"F{firm}", "phone": true})
            sent.append({**right[-1], "phone": "" if chance.random() < nulls else value})
    return sent, right


def labels_of(sent, right, count=20, seed=0):
    """Labels some rows at random, each wrong cell with its correction."""
    for row in random.Random(seed).sample(range(len(sent)), count):
        yield {"row": row + 1, "label": "right"}
        wrong = (name for name, cell in sent[row].items() if cell != right[row][name])
        yield from ({"row": row + 1, "label": "wrong", "column": name, "value": right[row][name]} for name in wrong)
