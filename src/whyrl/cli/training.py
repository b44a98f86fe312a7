"""The command that trains an agent with credit."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import whyrl
from whyrl.cli import options
from whyrl.errors import WhyRLError, require, whole_number
from whyrl.explainer.results import Trained
from whyrl.files import writable
from whyrl.hindsight.events import BETA
from whyrl.training.saving import zip_path


def train(
    env: Annotated[str, typer.Argument(metavar="ENV", help="A Gymnasium id, such as whyrl/LightsChain-v0.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The Stable-Baselines3 zip to write.")] = None,
    steps: Annotated[int, typer.Option(help="How many environment steps to train for.")] = 50_000,
    envs: Annotated[int, typer.Option(help="How many copies of the environment to step together.")] = 8,
    rule: Annotated[str, typer.Option(help="default, or paper for Equation 1.")] = "default",
    beta: Annotated[float, typer.Option(help="The factor of Equation 1.")] = BETA,
    gamma: Annotated[float, typer.Option(help="The discount.")] = 0.99,
    model: Annotated[Path | None, typer.Option(help="A model from `whyrl fit --hindsight`, to start from.")] = None,
    resume: Annotated[Path | None, typer.Option(help="A zip from an earlier run, to go on with.")] = None,
    tensorboard: Annotated[Path | None, typer.Option(help="A folder for TensorBoard's logs.")] = None,
    seed: Annotated[int, typer.Option(help="The seed of the learner and the environments.")] = 0,
    json: options.Json = False,
) -> None:
    """Train PPO with credit, and say which milestones it found."""
    if output and writable(zip_path(output)) == (model and model.resolve()):
        raise WhyRLError(f"{output} is one of the inputs, and would be lost. Write the agent to another file.")
    if not 0 < gamma <= 1:
        raise WhyRLError(f"gamma is above 0 and at most 1, not {gamma}.")
    steps, envs, seed = whole_number("steps", steps, 1), whole_number("envs", envs, 1), whole_number("seed", seed)
    require("stable_baselines3", "sb3", "Training")
    if tensorboard:
        require("tensorboard", "tensorboard", "Logging to TensorBoard")
    from whyrl.training.running import learn, learner_for

    settings = {"rule": rule, "beta": beta, "gamma": gamma, "tensorboard_log": tensorboard and str(tensorboard)}
    explainer = whyrl.load(model) if model else None
    learner = learner_for(lambda: options.open_world(env, None, None)[0], envs, seed, explainer=explainer, **settings)
    if resume:
        learner.resume(resume)
    try:
        learn(learner, steps)
    except KeyboardInterrupt:
        options.note("Stopped early.")
    if output:
        learner.save(output)
        options.note(f"Wrote {zip_path(output)}.")
    returns = [episode["r"] for episode in learner.ep_info_buffer or ()]
    try:
        found = learner.milestones().to_dict()
    except WhyRLError as error:
        found = {"text": str(error), "milestones": []}
    mean = float(np.mean(returns)) if returns else None
    score = f"; the last {len(returns)} episodes' mean return is {mean:.4g}" if returns else ""
    text = f"Trained for {learner.num_timesteps:,} steps{score}.\n{found['text']}"
    options.show(Trained(text, learner.num_timesteps, mean, found["milestones"]), json)
