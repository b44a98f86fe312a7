import re

import pytest

import whyrl
from whyrl.explainer.graph_file import read_graph


def examples(request, page, language):
    return re.findall(rf"```{language}\n(.*?)```", (request.config.rootpath / page).read_text(), re.DOTALL)


def test_the_references_example_runs(request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(examples(request, "docs/reference.md", "python")[0], {})
    assert "because velocity was" in capsys.readouterr().out
    assert len(whyrl.load("car.whyrl").episodes) == 20


@pytest.mark.filterwarnings("error::whyrl.WhyRLWarning")
def test_the_readmes_example_runs_on_a_real_agent(request, zoo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "LunarLander-v2.zip").symlink_to(zoo.resolve() / "ppo/LunarLander-v2_1/LunarLander-v2.zip")
    exec(examples(request, "README.md", "python")[0], {})
    assert "checked in the simulator" in capsys.readouterr().out
    assert whyrl.load("lander.whyrl").why(3, 41).deciding_source == "agent"


def test_the_graph_files_example_reads(request, tmp_path):
    (tmp_path / "graph.yaml").write_text(examples(request, "docs/inputs.md", "yaml")[0])
    names = ["workers", "depots", "marines", "destroyed"], ["build_depot", "train", "attack"]
    declared = read_graph(tmp_path / "graph.yaml", *names)
    assert (len(declared.edges), declared.goals, declared.forbidden) == (3, ["destroyed"], [("workers", "marines")])


def test_the_causes_example_prints_what_the_page_shows(request, capsys):
    exec(examples(request, "docs/causes.md", "python")[0], {})
    assert capsys.readouterr().out == examples(request, "docs/causes.md", "text")[0]


def test_the_training_example_runs(request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(examples(request, "docs/training.md", "python")[0], {})
    assert "toggle takes yellow_button to pressed" in capsys.readouterr().out and (tmp_path / "chain.zip").is_file()
