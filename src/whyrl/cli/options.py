"""The arguments that several commands share, and printing their results."""

import importlib
import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from whyrl.agents.loading import load_agent
from whyrl.envs.spaces import Env, make_env
from whyrl.errors import WhyRLError
from whyrl.explainer.explainer import Explainer, load

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `whyrl fit` wrote.")]
EnvId = Annotated[str | None, typer.Option("--env", help="A Gymnasium id, such as LunarLander-v3.")]
AgentSource = Annotated[
    str | None, typer.Option("--agent", help="A Stable-Baselines3 zip, or a callable as module:attribute.")
]
Normaliser = Annotated[
    str | None, typer.Option(help='The agent\'s VecNormalize file, or "none". By default, found beside the zip.')
]
EpisodeNumber = Annotated[int, typer.Option("--episode", "-e", help="Counted from 0.")]
StepNumber = Annotated[int, typer.Option("--step", "-t", help="Counted from 0.")]
EpisodeCount = Annotated[int, typer.Option("--episodes", help="How many episodes to record.")]
Seed = Annotated[int, typer.Option(help="Episode i starts from this seed plus i.")]
Explore = Annotated[float, typer.Option(help="The share of random actions.")]
VariableNames = Annotated[str | None, typer.Option("--variables", help="Names for the variables, with commas between.")]
ActionNames = Annotated[str | None, typer.Option("--actions", help="Names for the actions, with commas between.")]
Style = Annotated[str, typer.Option(help="default; or the paper's minimal or complete.")]
Simulate = Annotated[bool | None, typer.Option("--simulate/--no-simulate", help="By default, if --env is given.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result's fields as JSON.")]


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def open_world(env: str | None, agent: str | None, normaliser: str | None) -> tuple[Env | None, Any]:
    """The environment and the agent that the options name."""
    sys.path.append(str(Path.cwd()))  # As `python -m` would, so that users' own modules are found.
    made, source = make_env(env) if env else None, _agent_source(agent) if agent else None
    if normaliser is None:
        return made, source
    if made is None or source is None:
        raise WhyRLError("--normaliser needs --env and --agent.")
    return made, load_agent(source, made, False if normaliser.lower() == "none" else normaliser)


def open_model(model: Path, env: str | None, agent: str | None, normaliser: str | None) -> Explainer:
    return load(model, *open_world(env, agent, normaliser))


def _agent_source(text: str) -> Any:
    if Path(text).exists() or not re.fullmatch(r"[\w.]+:[\w.]+", text):
        return text
    module, attributes = text.split(":")
    try:
        found: Any = importlib.import_module(module)
        for attribute in attributes.split("."):
            found = getattr(found, attribute)
    except Exception as error:  # The user's module can fail in any way.
        raise WhyRLError(f'Cannot load the agent "{text}": {error!r}. Give module:attribute, or a zip.') from error
    return found


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)


def note(message: object) -> None:
    """A line on standard error, in which no character can command the terminal."""
    print("".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(message)), file=sys.stderr)
