"""Autolabelling from the page, its findings, and precision and recall."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy.stats import binomtest

import trackmine
from tests.report.flows import drag, edited, press, settle, visit
from tests.runs import HEIGHT, WIDTH, Thing, build_run
from trackmine import TrackmineError
from trackmine.report.audit import rate
from trackmine.store.findings import Finding, write_findings


def test_findings_arrive_least_certain_first_and_are_judged_by_key(run, url, page):
    visit(page, url + "#check")
    scores = {"a0": 0.9, "a1": 0.4, "a2": 0.6}
    write_findings(run, "street", [Finding(track, "bin", score, "model") for track, score in scores.items()], "")
    page.click("text=Review 3 findings")
    expect(page.locator(".measure")).to_have_text(["0.40", "0.60", "0.90"])
    settle(page)
    press(page, "d", "a")
    assert edited(run) == {"a1": "rejected", "a2": "bin"}
    assert run.query("SELECT track_id FROM categories WHERE category = 'bin' ORDER BY 1")[0].to_pylist() == ["a0", "a2"]


def test_autolabelling_that_cannot_start_says_why(url, page, tmp_path):
    visit(page, url + "#check")
    page.fill("[aria-label='Model to autolabel with']", str(tmp_path / "no model"))
    page.click("#job-start")
    expect(page.locator("#job b")).to_have_text("Failed")
    expect(page.locator("#job pre")).to_contain_text("no model is not a model folder")


@pytest.mark.cluster
def test_a_real_model_autolabels_from_the_page_and_is_scored(tmp_path, street, page, monkeypatch):
    monkeypatch.setattr(
        "tests.runs._draw", lambda _, frame: Image.fromarray(street[180 + frame]).resize((WIDTH, HEIGHT))
    )
    run = build_run(tmp_path, [Thing("corner", frames=range(3), box=(0, 0, 10, 10))])
    slow = {"timeout": 900_000}
    with trackmine.review(run) as url:
        visit(page, url + "#check")
        page.fill("[aria-label='Model to autolabel with']", "oracle")
        page.click("#job-start")
        expect(page.locator("#job progress")).to_be_visible()
        expect(page.locator("#job-start")).to_be_visible(**slow)
        expect(page.locator("#job")).to_contain_text("Done")
        expect(page.locator("#job pre")).to_contain_text("on 3 frames")
        expect(page.get_by_role("button", name="finding")).to_be_visible()
        page.click("text=Sample 20 frames")
        for index in range(3):
            expect(page.locator(".bar h2")).to_have_text(f"Frame {index + 1} of 3")
            press(page, "Enter")
        page.click("text=Score the model")
        expect(page.locator("#scores tr")).to_have_count(3, **slow)
    [score] = trackmine.audit(run, "oracle")
    assert score.objects >= 3 and score.precision.value > 0.5 < score.recall.value


def test_confirmed_frames_give_the_precision_and_recall_of_the_labels_as_they_were(tmp_path, page):
    right = Thing("right", "car", frames=range(4), box=(20, 20, 80, 60), speed=0)
    loose = Thing("loose", "car", frames=range(1), box=(120, 20, 150, 60), speed=0)
    false = Thing("false", "car", frames=range(1, 4), box=(220, 100, 280, 140), speed=0)
    run = build_run(tmp_path, [right, loose, false])
    with pytest.raises(TrackmineError, match="are confirmed"):
        trackmine.audit(run)
    with trackmine.review(run) as url:
        visit(page, url + "#check")
        page.click("text=Sample 20 frames")
        for index in range(4):
            expect(page.locator(".bar h2")).to_have_text(f"Frame {index + 1} of 4")
            settle(page)
            if index == 0:
                page.click('.outline[data-track="loose"]')
                drag(page, (151, 61), (201, 91))
            if index == 1:
                page.click('.outline[data-track="false"]')
                page.keyboard.press("x")
            press(page, "Enter")
        expect(page.locator("#scores td")).to_contain_text(["the run's labels", "car", "50% (", "80% (", "5"])
    [score] = trackmine.audit(run)
    assert (score.precision.value, score.recall.value, score.objects) == (4 / 8, 4 / 5, 5)


def test_intervals_are_exact_for_lone_boxes_and_hold_when_a_frames_boxes_fail_together():
    exact = binomtest(20, 20).proportion_ci()
    found = rate(np.ones(20), np.ones(20))
    assert (found.low, found.high) == pytest.approx((exact.low, exact.high))
    rng = np.random.default_rng(0)
    trials = rng.poisson(8, (300, 20))
    rates = [rate(rng.binomial(own, rng.beta(1.4, 0.6, 20)), own) for own in trials]
    assert np.mean([each.low <= 0.7 <= each.high for each in rates]) >= 0.93
    assert rate(np.zeros(20), np.zeros(20)) is None
