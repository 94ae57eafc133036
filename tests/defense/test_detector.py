import time
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from defense import BALANCED, STRICT, Detector, MemoryStore, RedisStore, top_scores
from defense.erasure import erase_accounts
from tests.defense import traffic
from tests.support.images import (
    generate_distinct_images,
    generate_probes,
    load_pixels,
    quantize_levels,
)

SECRET = b"sixteen or more bytes"


@dataclass
class FakeClock:
    now: float = 0.0

    def __call__(self):
        return self.now


def create_video_frames(count, seed=0):
    return [
        quantize_levels(frame)
        for frame in islice(traffic.generate_noisy_camera(np.random.default_rng(seed)), count)
    ]


def collect_actions(detector, images, account="user", **options):
    return [detector.check(account, image, **options).action for image in images]


def test_replicas_agree_and_ban_persists_until_forget(store):
    replicas = [Detector(SECRET, store=store) for _ in range(2)]
    verdicts = [
        replicas[index % 2].check("user", probe) for index, probe in enumerate(generate_probes(6))
    ]
    assert [verdict.action for verdict in verdicts] == ["allow"] * 4 + ["ban"] * 2
    assert verdicts[4] == verdicts[5] == replicas[0].check("user", load_pixels())
    replicas[1].forget("user")
    assert replicas[0].check("user", load_pixels()).action == "allow"


def test_new_epoch_ignores_own_cross_account_entries():
    detector = Detector(SECRET)
    assert collect_actions(detector, generate_probes(5))[-1] == "ban"
    assert (
        collect_actions(detector, generate_probes(4, seed=1), epoch="after an unban")
        == ["allow"] * 4
    )


def test_exact_repeats_add_no_evidence():
    assert set(collect_actions(Detector(SECRET, STRICT), generate_probes(4) * 20)) == {"allow"}


def test_evidence_decays_with_time_but_not_with_benign_queries():
    clock = FakeClock()
    detector = Detector(SECRET, store=MemoryStore(clock=clock))
    for probe in generate_probes(12):
        clock.now += 3600
        assert detector.check("slow", probe).answer
    detector, photos = Detector(SECRET), generate_distinct_images(250)
    observed_actions = [
        collect_actions(detector, [*islice(photos, 50), probe])[-1] for probe in generate_probes(5)
    ]
    assert observed_actions == ["allow"] * 4 + ["ban"]


def test_evidence_decays_while_account_is_idle(store, monkeypatch):
    half_life = 0.1 if isinstance(store, RedisStore) else 3600
    detector = Detector(SECRET, replace(BALANCED, half_life_seconds=half_life), store=store)
    monkeypatch.setattr(store, "_clock", clock := FakeClock(), raising=False)
    images = generate_probes(5)
    assert collect_actions(detector, images[:4]) == ["allow"] * 4
    if isinstance(store, RedisStore):
        time.sleep(10 * half_life)
    clock.now += 10 * half_life
    verdict = detector.check("user", images[4])
    assert verdict.action == "allow"
    assert 0 < verdict.evidence < BALANCED.ban_threshold / 2


@pytest.mark.parametrize(("hours", "expected"), [([-20], "ban"), ([-20, 0, 10], "allow")])
def test_backward_clock_step_neither_increases_evidence_nor_stops_decay(hours, expected):
    clock = FakeClock(1e6)
    detector, images = Detector(SECRET, store=MemoryStore(clock=clock)), generate_probes(5)
    assert collect_actions(detector, images[:4]) == ["allow"] * 4
    for step, photo in zip(hours, generate_distinct_images(3), strict=False):
        clock.now += step * 3600
        detector.check("user", photo)
    verdict = detector.check("user", images[4])
    assert verdict.action == expected
    assert verdict.figures.get("evidence", 0) < 10


def test_evict_replicas_removes_only_erased_accounts():
    detector = Detector(SECRET, store=(store := MemoryStore()))
    for account in ("erased", "kept"):
        detector.check(account, load_pixels())
    erase_accounts(store, "erased")
    detector.evict_replicas({"erased"})
    assert [log_name.rpartition(":")[2] for log_name in detector._replicas._entries] == ["kept"]


def test_isolated_detections_do_not_ban_but_repeated_detections_do():
    rng = np.random.default_rng(0)
    scenes = [
        load_pixels(name).astype(float) for name in ("coffee.png", "rocket.jpg", "chelsea.png")
    ]

    def is_banned_after(perturbation_count):
        """Send each scene at ten gains, which add no evidence, then with color perturbations."""
        detector = Detector(SECRET, replace(BALANCED, ban_threshold=2.5))
        for scene in (*scenes, *(scene[::-1] for scene in scenes)):
            collect_actions(
                detector, [quantize_levels(scene * gain) for gain in np.linspace(0.91, 1, 10)]
            )
            perturbed = [
                quantize_levels(scene + 2 * traffic.sample_smooth_field(rng, 14))
                for _ in range(perturbation_count)
            ]
            last_action = collect_actions(detector, perturbed)[-1]
        return last_action == "ban"

    assert not is_banned_after(1)
    assert is_banned_after(3)


@pytest.mark.parametrize("expiry_cause", ["time", "queries"])
def test_video_is_watched_until_watch_expires(expiry_cause):
    clock = FakeClock()
    detector = Detector(SECRET, store=MemoryStore(clock=clock))
    verdicts = [detector.check("user", frame) for frame in create_video_frames(30)]
    assert [verdict.action for verdict in verdicts] == ["allow"] * 8 + ["watch"] * 22
    assert [verdict.round_scores for verdict in verdicts] == [False] * 8 + [True] * 22
    other = detector.check("user", load_pixels("coffee.png"))
    assert (other.action, other.round_scores) == ("watch", False)
    if expiry_cause == "time":
        clock.now += 601
    else:
        collect_actions(detector, (np.rot90(image) for image in generate_distinct_images(100)))
    assert detector.check("user", load_pixels("rocket.jpg")).action == "allow"
    assert detector.check("user", create_video_frames(30)[-1]).round_scores, (
        "a replayed query must stay rounded"
    )


def test_strict_profile_bans_near_duplicates():
    actions = collect_actions(Detector(SECRET, STRICT), create_video_frames(9))
    assert actions == ["allow"] * 8 + ["ban"]


@pytest.mark.parametrize("queries_per_account", [1, 4])
def test_attack_continued_from_new_accounts_is_refused(store, queries_per_account):
    detector = Detector(SECRET, store=store)
    observed_actions = [
        detector.check(str(index // queries_per_account), probe).action
        for index, probe in enumerate(generate_probes(24))
    ]
    assert observed_actions == ["allow"] * 4 + ["refuse"] * 20
    assert detector.check("23", load_pixels("coffee.png")).action == "allow"


def create_color_probes(count, seed=0):
    queries = traffic.generate_smooth_color_probes(np.random.default_rng(seed))
    return [quantize_levels(query) for query in islice(queries, 4, 4 + count)]


def test_color_probes_from_new_accounts_are_refused_after_first_query(store):
    detector, queries = Detector(SECRET, store=store), create_color_probes(64)
    observed_actions = [
        collect_actions(detector, queries[4 * index : 4 * index + 4], str(index))
        for index in range(16)
    ]
    assert "refuse" not in observed_actions[0]
    assert {account_actions[0] for account_actions in observed_actions} == {"allow", "watch"}
    assert (
        sum(account_actions[1:].count("refuse") for account_actions in observed_actions[8:]) >= 18
    )
    last_refused_index = max(
        index
        for index, account_actions in enumerate(observed_actions)
        if account_actions[3] == "refuse"
    )
    replayed = queries[4 * last_refused_index + 3].copy()
    assert detector.check(str(last_refused_index), replayed).action == "refuse"
    replayed[0, 0] ^= 1
    assert detector.check(str(last_refused_index), replayed).action == "refuse"


def test_color_probes_of_benign_border_cause_no_false_positive():
    detector, (border, *poisoning) = Detector(SECRET), create_color_probes(49)
    for index, probe in enumerate(poisoning):
        detector.check(f"attacker {index // 4}", probe)
    for photo in generate_distinct_images(12, seed=1, side=112):
        border[56:-56, 56:-56] = photo
        assert detector.check("customer", border).answer


def test_antithetic_pairs_split_across_accounts_are_refused(store):
    detector = Detector(SECRET, store=store)
    stream = traffic.generate_antithetic_color_probes(np.random.default_rng(0))
    queries = [quantize_levels(query) for query in islice(stream, 80)]
    is_answered = [
        detector.check(str(index % 20), query).answer for index, query in enumerate(queries)
    ]
    assert all(is_answered[:20])
    assert sum(is_answered[31::2]) <= 2
    assert not detector.check("0", queries[is_answered.index(False)]).answer, (
        "a replay must stay refused"
    )


@pytest.mark.parametrize("account_count", [1, 8])
def test_antithetic_probes_of_moving_border_cause_no_false_positive(account_count):
    """The attacker knows every position of the border in advance, but not the image."""
    detector, rng = Detector(SECRET), np.random.default_rng(0)
    borders = islice(traffic.generate_moving_pastel_border(rng), 30)
    for index, query in enumerate(borders):
        poisoning = query.copy()
        poisoning[56:-56, 56:-56] = load_pixels(side=112)
        first, *others = (12 * traffic.sample_smooth_field(rng, 56) for _ in range(3))
        for attacker_index, step in enumerate([*others, *np.negative(others), first]):
            detector.check(f"attacker {attacker_index}", quantize_levels(poisoning + first + step))
        assert detector.check(f"customer {index % account_count}", quantize_levels(query)).answer


@pytest.mark.parametrize(("account_count", "max_unrounded"), [(1, 10), (40, 24)])
def test_recolored_uniform_frame_gets_rounded_scores(account_count, max_unrounded):
    detector = Detector(SECRET)
    queries = islice(traffic.generate_fine_color_probes(np.random.default_rng(0)), 40)
    verdicts = [
        detector.check(str(index % account_count), quantize_levels(query))
        for index, query in enumerate(queries)
    ]
    assert all(verdict.answer for verdict in verdicts)
    assert all(verdict.round_scores for verdict in verdicts[max_unrounded:])


def test_noisy_copies_across_new_accounts_get_rounded_scores():
    detector = Detector(SECRET)
    verdicts = [
        detector.check(str(index), frame) for index, frame in enumerate(create_video_frames(30))
    ]
    assert all(verdict.answer for verdict in verdicts)
    assert [verdict.round_scores for verdict in verdicts[16:]] == [True] * 14


@pytest.mark.parametrize(
    "attack",
    [
        traffic.generate_sub_level_probes,
        traffic.generate_nes_probes,
        traffic.generate_simba_pixel_steps,
    ],
)
def test_probing_popular_image_causes_no_false_positive(attack):
    detector = Detector(SECRET)
    for index, probe in enumerate(islice(attack(np.random.default_rng(0)), 40)):
        detector.check(
            f"attacker {index // 10}", probe if probe.dtype == "f" else quantize_levels(probe)
        )
    float16_image = (load_pixels() / 255).astype(np.float16)
    assert all(
        detector.check(str(index), [load_pixels(), float16_image][index % 2]).answer
        for index in range(20)
    )


@pytest.mark.parametrize("shape", [(16, 16), (32, 32), (17, 301), (299, 299)])
def test_uniform_and_noise_images_of_any_size_are_answered(shape):
    rng = np.random.default_rng(0)
    flat = [np.full((*shape, 3), level, np.uint8) for level in (0, 255, 1, 128, 254, 2, 3, 4, 5)]
    noise = [rng.random((*shape, 3), np.float32) for _ in range(9)]
    detector = Detector(SECRET)
    assert all(detector.check("user", image).answer for image in flat + noise)


def test_short_secret_raises_value_error():
    with pytest.raises(ValueError, match="at least 16"):
        Detector(b"guess")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays(np.float32, 12, elements=st.floats(0, 1, width=32)), st.integers(1, 12))
def test_rounding_preserves_labels_and_orders_ties_by_index(scores, k):
    unrounded_order, _ = top_scores(scores, k, rounded=False)
    order, rounded = top_scores(scores, k, rounded=True)
    assert order[0] == scores.argmax()
    assert set(order) == set(unrounded_order)
    assert np.abs(rounded - scores[order]).max() <= 0.01 + 1e-9
    assert rounded == sorted(rounded, reverse=True)
    sort_keys = list(zip(np.negative(rounded), order, strict=True))[1:]
    assert sort_keys == sorted(sort_keys)


def test_documented_example_protects_torch_model():
    documentation = (Path(__file__).parents[2] / "docs/library.md").read_text()
    namespace, model = {}, torch.nn.Sequential(torch.nn.AvgPool2d(56), torch.nn.Flatten())
    exec(documentation.split("```python")[1].split("```")[0], namespace)
    tensors = [
        torch.from_numpy(image).permute(2, 0, 1) / 255
        for image in [load_pixels(), *generate_probes(5)]
    ]
    assert len(namespace["classify"](model, "user", tensors[0])[0]) == 5
    with pytest.raises(PermissionError):
        [namespace["classify"](model, "user", tensor) for tensor in tensors]
