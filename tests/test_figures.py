"""Every plotted number comes from the model."""

import csv

import networkx as nx
import numpy as np
import pytest
from conftest import request_of
from plotly.graph_objects import Figure  # refuses what Plotly would not understand

from emstremo.cli import main
from emstremo.figures.course import course_figure
from emstremo.figures.explanations import eq_4_terms, flow_figure, nodes_figure, what_if_figure
from emstremo.figures.graph import Transitions
from emstremo.figures.transitions import GREY, RED, graph_figure, heatmap_figure
from emstremo.figures.turns import policy_panel, seeker_panel, system_panel, why_strategy
from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS, STRATEGIES
from emstremo.model.checkpoint import find_checkpoint, read_transitions


@pytest.fixture(scope="module")
def transitions():
    return Transitions(*read_transitions(find_checkpoint("paper")))


@pytest.mark.parametrize("model", ["paper", None])
def test_shipped_matrices_are_distributions_that_differ(model):
    matrices, *_ = read_transitions(find_checkpoint(model))
    assert matrices.sum(-1) == pytest.approx(1, abs=1e-5)
    curiosity = matrices[:, :5, EMOTIONS.index("curiosity")].mean(1)
    assert STRATEGIES[curiosity.argmax()] == "Question" and curiosity.max() > 3 * curiosity.min()


def test_system_emotion_is_eq_4_of_what_is_shown(paper, transitions):
    turn = paper.answer(request_of("I'm worried about my rent.", strategy="Information", max_tokens=1))
    expected = np.array(list(turn.seeker_emotion.values())) @ transitions.of("Information")
    assert list(turn.system_emotion.values()) == pytest.approx(expected, abs=1e-5)


def test_the_explanations_add_up_to_the_tone_shown(paper, transitions):
    request = request_of("I'm worried about my rent.", strategy="Question", max_tokens=4)
    turn, other = paper.answer_all([request, request.model_copy(update={"system_emotion": "joy"})])
    terms = eq_4_terms(turn, transitions)
    assert sum(row["curiosity"] for row in terms.values()) == pytest.approx(turn.system_emotion["curiosity"], abs=1e-5)
    assert len(Figure(flow_figure(terms, turn.strategy)).data[0].link.value) == 20
    attention = paper.attention_on_nodes(request, turn.text)
    assert Figure(nodes_figure(attention)).data[0].x[0] == max(attention.values())
    before, after = Figure(what_if_figure(turn, other)).data
    assert (after.y[0], after.x[0], before.x[0]) == ("joy", 1, turn.system_emotion["joy"])


def test_figure_4_is_the_mean_at_each_reply_that_enough_dialogues_reach():
    sad, glad = (dict.fromkeys(EMOTIONS, 0.0) | {name: 1.0} for name in ("sadness", "joy"))
    lines = Figure(course_figure([[sad, sad]] * 3 + [[sad, glad, glad]] * 2, "dialogues")).data
    assert [(line.name, line.y) for line in lines[:2]] == [("sadness", (1, 0.6)), ("joy", (0, 0.4))]


def test_an_edge_is_the_difference_from_the_baseline(transitions):
    graph = transitions.graph("Question")
    cell = SEEKER_EMOTIONS.index("anger"), EMOTIONS.index("curiosity")
    assert (len(graph), graph.size()) == (10, 25)
    assert (
        graph["seeker:anger"]["system:curiosity"]["weight"]
        == transitions.matrices[0][cell] - transitions.matrices[3][cell]
    )
    weights = [weight for *_, weight in graph.edges(data="weight")]
    colours = [trace.line.color for trace in Figure(graph_figure(graph)).data if trace.mode == "lines"]
    assert sum(RED in colour for colour in colours) == sum(weight > 0 for weight in weights)
    assert sum(GREY in colour for colour in colours) == sum(weight <= 0 for weight in weights)
    assert transitions.graph("Question", threshold=0.05).size() == sum(abs(weight) >= 0.05 for weight in weights)


def test_rows_on_few_dialogues_are_marked(transitions):
    graph = transitions.graph("Question", seeker_emotions=["anxiety", "Guilt"], system_emotions=["sadness"])
    assert Figure(graph_figure(graph)).data[-1].text == ("sadness", "anxiety", "guilt †")
    assert {"anxiety", "pain †"} <= set(Figure(heatmap_figure(transitions, "Others")).data[0].y)


def test_panels_plot_this_turn_and_the_course(paper):
    chat = paper.chat()
    turns = [chat.reply(text, max_tokens=1) for text in ("I'm scared about tomorrow.", "Thank you so much.")]
    bars, dots = Figure(policy_panel(turns, 1, {})).data
    assert list(bars.x) == list(turns[-1].strategy_policy.values())
    assert [value for _, value in dots.customdata[:2]] == [turn.strategy_policy["Question"] for turn in turns]
    assert Figure(seeker_panel(turns, 1)).data[0].customdata[4] == "gratitude"
    assert Figure(system_panel(turns, 0)).data[0].x[0] == max(turns[0].system_emotion.values())

    passed_over = turns[0].model_copy(
        update={"strategy": "Others", "strategy_policy": {"Self-disclosure": 0.6, "Others": 0.4}}
    )
    assert why_strategy(passed_over, {"Self-disclosure": "no life"}) == "Used Others, not Self-disclosure: no life."


def test_the_graph_command_writes_three_formats(transitions, tmp_path):
    for name in ("g.csv", "g.graphml", "g.HTML"):
        with pytest.raises(SystemExit, match="0"):
            main(
                [
                    "graph",
                    "--model",
                    "paper",
                    "--strategy",
                    "affirm",
                    "--baseline",
                    "others",
                    "--out",
                    str(tmp_path / name),
                ]
            )
    expected = [weight for *_, weight in transitions.graph(STRATEGIES[4], "Others").edges(data="weight")]
    assert [weight for *_, weight in nx.read_graphml(tmp_path / "g.graphml").edges(data="weight")] == expected
    rows = csv.DictReader((tmp_path / "g.csv").read_text().splitlines())
    assert [float(row["weight"]) for row in rows] == pytest.approx(expected, abs=1e-6)
    assert "Affirmation against Others" in (tmp_path / "g.HTML").read_text(encoding="utf-8")
    with pytest.raises(SystemExit, match="Unknown graph format 'png'"):
        main(["graph", "--out", str(tmp_path / "g.png")])
