"""Large input from small parts."""


def nested(template, times, core):
    for _ in range(times):
        core = template.replace("@", core)
    return core


def query(sql):
    return ("unexpected_rows_expectation", {"unexpected_rows_query": sql})


def refusal(play, *arguments):
    """What a run says as it refuses, having changed nothing."""
    result = play.wap("run", "orders", play.csv(["2024-03-01,1,10001,5"]), *arguments)
    assert (result.status, play.staged_batches()) == (2, []), result.err[:500]
    return result.json["error"]
