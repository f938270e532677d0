import pytest

from minutebook_cli.stack import gpus
from minutebook_cli.stack.plan import plan_workers
from minutebook_settings import Settings

LOCAL, RELAYED = {"checkpoint": "org/model"}, {"upstream": "http://127.0.0.1:8000/v1"}


def plan(copies=1, gpus=0, cores=8, **models):
    workers = plan_workers(Settings(models=models), copies, gpus=gpus, cores=cores)
    return [" ".join((*worker.models, *worker.flags)) for worker in workers]


def test_a_lone_worker_on_a_cpu_chooses_its_own_threads():
    assert plan(a=LOCAL, b=RELAYED) == ["a", "b"]


def test_workers_on_a_cpu_share_its_cores_unless_their_table_says_otherwise():
    assert plan(2, a=LOCAL, b=LOCAL | {"threads": 1}) == ["a --threads=2", "a --threads=2", "b", "b"]
    assert plan(3, cores=2, a=LOCAL) == ["a --threads=1"] * 3


def test_workers_spread_over_the_gpus():
    assert plan(3, gpus=2, a=LOCAL) == ["a --device=cuda:0", "a --device=cuda:1", "a --device=cuda:0"]


def test_with_one_gpu_the_choice_stays_with_the_engine_which_can_fall_back_to_the_cpu():
    assert plan(gpus=1, a=LOCAL) == ["a"]


def test_a_gpu_that_a_table_names_is_the_last_that_others_get():
    planned = plan(gpus=2, a=LOCAL | {"device": "cuda"}, b=LOCAL | {"device": "cuda:0"}, c=LOCAL | {"device": "cpu"})
    assert planned == ["a --device=cuda:1", "b", "c"]


def test_many_upstream_models_share_processes_and_each_still_has_its_copies():
    assert plan(2, **dict.fromkeys("abcde", RELAYED)) == ["a d", "b e", "c"] * 2


@pytest.mark.parametrize(
    ("torch", "visible", "count"),
    [("2.13.0", None, 3), ("2.13.0", "2,0", 2), ("2.13.0", "", 0), ("2.13.0", "1,-1,2", 1), ("2.13.0+cpu", None, 0)],
)
def test_only_gpus_that_torch_could_use_are_counted(torch, visible, count, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text('#!/bin/sh\nfor n in 0 1 2; do echo "GPU $n: Card (UUID: GPU-$n)"; done')
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(gpus, "version", lambda _: torch)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpus.count_gpus() == count
