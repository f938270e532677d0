import numpy as np
import pytest

from minutebook_engine.messages import EngineInfo, EngineRequest, RequestError
from minutebook_engine.sampling.sampler import draw
from minutebook_engine.scheduling.sequence import Sequence

CHANCES = np.array([0.05, 0.4, 0.1, 0.25, 0.2])
LOGITS = np.log(CHANCES).astype(np.float32) + 3
LOADED = EngineInfo("cpu", "none", "none", context_length=10_000, slots=1, vocabulary_size=5, stop_tokens=())


def drawn(logits=LOGITS, prompt=(0,), **options):
    return draw(np.float32(logits), Sequence(0, EngineRequest("ada", list(prompt), 5000, **options), LOADED))


def shares(**options):
    return np.bincount([drawn(seed=seed, **options).id for seed in range(3000)], minlength=5) / 3000


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, CHANCES),
        ({"temperature": 0.5, "top_k": -1}, CHANCES**2),
        ({"top_k": 2}, CHANCES * [0, 1, 0, 1, 0]),
        ({"top_p": 0.7}, CHANCES * [0, 1, 0, 1, 1]),
        ({"top_k": 3, "top_p": 0.7}, CHANCES * [0, 1, 0, 1, 0]),
        ({"min_p": 0.2}, CHANCES * [0, 1, 1, 1, 1]),
        ({"logit_bias": {1: -100, 0: np.log(4)}}, CHANCES * [4, 0, 1, 1, 1]),
    ],
)
def test_draws_follow_the_filtered_distribution(options, weights):
    found = shares(**options)
    assert found == pytest.approx(weights / weights.sum(), abs=0.03)
    assert ((found > 0) == (weights > 0)).all()


def test_one_seed_draws_independently_at_each_position():
    tokens = np.array([drawn(np.zeros(5), generated=[0] * position, seed=7).id for position in range(2000)])
    pairs = np.bincount(tokens[:-1] * 5 + tokens[1:], minlength=25) / 1999
    assert pairs == pytest.approx(np.full(25, 1 / 25), abs=0.02)


def test_seeds_at_the_ends_of_the_range_are_all_different():
    seeds = [-(2**63), -1, 0, 1, 2**63, 2**64 - 1, 2**64]
    assert len({drawn(np.zeros(100_000), seed=seed).id for seed in seeds}) == len(seeds)


@pytest.mark.parametrize("options", [{"temperature": 0}, {"temperature": 1e-40}, {"top_p": 0}, {"top_k": 1}])
def test_the_narrowest_settings_keep_the_best_token(options):
    assert {drawn(seed=seed, **options).id for seed in range(50)} == {1}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"generated": [0, 0, 1], "presence_penalty": 0.3}, 0),
        ({"generated": [0, 0, 1], "presence_penalty": 1.1}, 2),
        ({"generated": [0, 0, 1], "frequency_penalty": 0.3}, 1),
        ({"prompt": [0], "presence_penalty": 2, "frequency_penalty": 2}, 0),
        ({"prompt": [0], "repetition_penalty": 1.2}, 1),
    ],
)
def test_penalties_count_the_output_and_only_repetition_counts_the_prompt(options, expected):
    assert drawn([2, 1.8, 1, 0, 0], temperature=0, **options).id == expected


def test_the_repetition_penalty_pushes_a_negative_logit_down():
    assert drawn([-1, -1.1, -9, -9, -9], temperature=0, repetition_penalty=1.2).id == 1


def test_logprobs_are_the_models_own_whatever_the_bias_and_temperature():
    token = drawn(temperature=0.1, logit_bias={0: 100}, logprobs=2)
    assert (token.id, token.logprob) == (0, pytest.approx(np.log(0.05)))
    assert token.top_logprobs == ((1, pytest.approx(np.log(0.4))), (3, pytest.approx(np.log(0.25))))
    assert drawn(logprobs=0).top_logprobs == ()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_logit_that_is_not_finite_is_an_error(bad):
    assert isinstance(drawn([0, bad, 0, 0, 0]), RequestError)
