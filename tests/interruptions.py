"""Kills and races at a chosen step, inside one process."""

import pytest


class Killed(BaseException):
    pass


def once(monkeypatch, owner, method, action):
    """Runs `action` just before the method's next call."""
    original = getattr(owner, method)

    def interposed(*args, **kwargs):
        monkeypatch.setattr(owner, method, original)
        action()
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, method, interposed)


def killed(monkeypatch, owner, method, call):
    def kill():
        raise Killed

    once(monkeypatch, owner, method, kill)
    with pytest.raises(Killed):
        call()


def run_killed(play, monkeypatch, source, owner, method):
    killed(monkeypatch, owner, method, lambda: play.table().run(source))
