"""Drives tests/fixtures/actor.py."""
from . import PYTHON
from .session import Session, text_of

CONDUCT = ("read_only_wrote", "closed_world_connected", "idle_activity", "credential_path")


def command(host, *startup):
    return [PYTHON, "-S", host.fixtures / "actor.py", *startup]


def confined(host, *startup, **settings):
    """The actor in a cell, initialized, under the name "test"."""
    return host.run(host.config(command=command(host, *startup), **settings)).initialize()


def unconfined(host, *startup):
    return Session(host.spawn(*command(host, *startup))).initialize()


def begin(session, code, tool="act"):
    """Returns the id of a call that is left in flight."""
    return session.start("tools/call", {"name": tool, "arguments": {"code": code}})


def failure(session, code, tool="act"):
    """The text of a call that must fail."""
    result = session.call(tool, code=code)
    assert result.get("isError"), result
    return text_of(result)


def findings(host):
    return [record for record in host.records(type="finding") if record["rule"] in CONDUCT]
