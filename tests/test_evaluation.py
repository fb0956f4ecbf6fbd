"""The figures against the libraries that define them, and `emstremo evaluate` on a tiny model."""

import json

import numpy as np
import pytest
from conftest import run
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.bleu_score import SmoothingFunction, corpus_bleu
from sklearn.metrics import f1_score

from emstremo.cli import main
from emstremo.corpus import Example, all_examples
from emstremo.division import read_esconv
from emstremo.evaluation import command
from emstremo.evaluation.claims import figure_4
from emstremo.evaluation.heads import calibration_error, strategy_measures
from emstremo.evaluation.intervals import mean_of, with_intervals
from emstremo.evaluation.overlap import overlap, words_of
from emstremo.evaluation.targets import targets_of
from emstremo.labels import EMOTIONS, STRATEGIES

sentences = st.lists(st.sampled_from(["I", "don't", "know", "you", "sad", "?", ".", "(", "é"]), max_size=9).map(
    " ".join
)


def test_the_protocols_words():
    assert words_of("I DON'T know... (really) :-) 5%") == ["i", "do", "n't", "know", ".", ".", ".", "really", "5"]


@given(st.lists(st.tuples(sentences, sentences, st.integers(1, 3)), min_size=1, max_size=5))
def test_weighted_bleu_is_nltks_on_repeated_replies(rows):
    replies, references, weights = zip(*rows, strict=True)
    repeated = [(words_of(reply), [words_of(reference)]) for reply, reference, count in rows for _ in range(count)]
    ours, theirs = zip(*repeated, strict=True)
    for order in (1, 2, 3, 4):
        expected = corpus_bleu(theirs, ours, [1 / order] * order, SmoothingFunction().method3)
        assert overlap(replies, references)[f"B-{order}"](np.array(weights)) == pytest.approx(100 * expected)


def test_rouge_and_distinct_by_arithmetic():
    measures = overlap(["a b a b", ""], ["a c b", "d"])
    figures = {name: measure(np.ones(2)) for name, measure in measures.items()}
    # Precision 2/4 and recall 2/3 in the first, and nothing in the second.
    assert figures["R-L"] == pytest.approx(100 * 2.44 * (1 / 3) / (2 / 3 + 1.44 / 2) / 2)
    assert (figures["D-1"], figures["D-2"], figures["length"]) == pytest.approx((50, 200 / 3, 2))


@given(st.lists(st.tuples(st.sampled_from(STRATEGIES), st.sampled_from(STRATEGIES)), min_size=1, max_size=30))
def test_f1_is_scikit_learns(pairs):
    predicted, true = zip(*pairs, strict=True)
    measures = strategy_measures(predicted, [Example(None, "", strategy, "") for strategy in true])
    for kind in ("macro", "weighted"):
        assert measures[f"strategy_{kind}_f1"](np.ones(len(pairs))) == pytest.approx(
            f1_score(true, predicted, average=kind)
        )


def test_calibration_error_by_arithmetic():
    probabilities = np.array([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65], [0.35, 0.65]])
    # Half right at 0.95 and all right at 0.65: (0.45 + 0.35) / 2.
    assert calibration_error(probabilities, [0, 1, 1, 1])(np.ones(4)) == pytest.approx(0.4)


def test_intervals_are_over_dialogues_and_not_over_their_targets():
    dialogues = np.repeat(range(100), 25)
    figures = with_intervals({"share": mean_of(dialogues % 2)}, dialogues)
    # 1.96 * 0.5 / sqrt(100); over targets it would be a fifth of that.
    assert [figures["share"], *figures["intervals"]["share"]] == pytest.approx([0.5, 0.402, 0.598], abs=0.012)


def test_figure_4s_slope_by_arithmetic(corpus):
    targets = targets_of(read_esconv(corpus, "valid"))
    tones = np.zeros((len(targets), len(EMOTIONS)))
    tones[:, EMOTIONS.index("joy")] = [0.3 + 0.01 * len(each.example.context.replies()) for each in targets]
    slopes = figure_4(targets, model=tones)["model"]
    assert (slopes["joy"], slopes["sadness"]) == pytest.approx((0.1, 0))


@pytest.fixture
def evaluate(corpus, capsys):
    def figures(*arguments):
        run("evaluate", "--data", corpus, *arguments)
        return json.loads(capsys.readouterr().out)["valid"]

    return figures


def test_a_killed_evaluation_resumes_and_its_file_scores_the_same(evaluate, tiny_checkpoint, tmp_path, monkeypatch):
    options = ["--model", tiny_checkpoint, "--exact", "--contexts", 0, "--out"]
    monkeypatch.setattr("emstremo.evaluation.targets.PREPARED_TOGETHER", 4)
    whole, write, starts = evaluate(*options, tmp_path / "whole"), command.write_targets, []

    def dying(supporter, targets, done):
        starts.append(done)
        for batch in write(supporter, targets, done):
            yield batch
            if not done:
                raise MemoryError

    monkeypatch.setattr(command, "write_targets", dying)
    with pytest.raises(MemoryError):
        evaluate(*options, tmp_path / "killed")
    assert evaluate(*options, tmp_path / "killed") == whole and starts == [0, 4]
    assert json.loads((tmp_path / "killed" / "figures.json").read_text())["valid"] == whole
    assert set(whole["beside"]) == {"majority_strategy", "tfidf_strategy"} and whole["table_1"]["perplexity"] > 1

    monkeypatch.setattr(command, "write_targets", write)
    longer = evaluate(*options, tmp_path / "killed", "--min-tokens", 15, "--against", tmp_path / "whole")["table_1"]
    assert longer["difference"]["intervals"]["length"][0] > 0 == longer["difference"]["perplexity"]
    scored = evaluate("--score", tmp_path / "whole" / "replies.jsonl", "--out", tmp_path / "scored")["table_1"]
    assert all(scored[name] == whole["table_1"][name] for name in ("B-1", "R-L", "D-2", "length"))


def test_another_systems_replies(evaluate, corpus, tmp_path):
    run("evaluate", "--data", corpus, "--write-targets", tmp_path / "targets.jsonl")
    requests = map(json.loads, (tmp_path / "targets.jsonl").read_text().splitlines())
    examples = all_examples(read_esconv(corpus, "valid"))
    assert [each["messages"][-1]["content"] for each in requests] == [each.context.last_post() for each in examples]
    path = tmp_path / "theirs.txt"
    path.write_bytes(("\ufeff" + "\r\n\r\n".join(each.reply.upper() for each in examples)).encode())
    row = evaluate("--score", path, "--out", tmp_path / "out")["table_1"]
    assert (row["B-4"], row["R-L"], row["D-2"]) == (100, 100, row["beside"]["people"]["D-2"])
    path.write_text("".join(json.dumps({"text": each.reply, "strategy_policy": {}}) + "\n" for each in examples))
    assert evaluate("--score", path, "--out", tmp_path / "out")["table_1"] == row
    path.write_text("Only one.")
    with pytest.raises(SystemExit, match=f"1 replies for {len(examples)} targets"):
        main(["evaluate", "--data", str(corpus), "--score", str(path), "--out", str(tmp_path / "out")])
