"""Clicks through the stepper in headless Chromium, and reads the numbers off the page."""

import shutil

import numpy as np
import pytest

import tinygrad_edu as te
from tests.viz.graphs.examples import ODD_NAMES, chain, shared_node, worked_example
from tinygrad_edu import viz

QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def tab():
    api = pytest.importorskip("playwright.sync_api", reason="the browser tests need: pip install playwright")
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if chromium is None:
        pytest.skip("the browser tests need chromium on the PATH")
    with (
        api.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=QUIET) as b,
    ):
        page = b.new_page(viewport={"width": 1100, "height": 720}, offline=True)
        page.clock.install()
        yield page


@pytest.fixture
def show(tab, tmp_path):
    """Opens HTML from a file. The page may raise no error, and fetch nothing."""
    path, errors, requests = tmp_path / "page.html", [], []
    listeners = {"pageerror": lambda e: errors.append(e), "request": lambda r: requests.append(r.url)}
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(html):
        path.write_text(html, "utf-8")
        tab.goto(path.as_uri())
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert errors == []
    assert set(requests) == {path.as_uri()}


def equations(page):
    return [
        " ".join(" ".join(equation.locator("td, .sign").all_text_contents()).split())
        for equation in page.locator(".equation").all()
    ]


def on_card(page, name, part):
    """The numbers that can be seen on a card."""
    card = page.locator(".node").filter(has=page.locator(f"text[font-weight=bold]:text-is('{name}')"))
    return [text.strip() for text in card.locator(f"[id$=_{part}] text:visible").all_text_contents()]


def test_clicking_through_a_graph_with_shared_nodes(show):
    page = show(viz.steps(shared_node()).html())
    seen = []
    for _ in range(10):
        page.click("#next")
        seen.append((page.inner_text("#phase"), equations(page), on_card(page, "a", "grad")))
    assert seen == [
        ("forward pass", ["2 × −3 = −6"], []),
        ("forward pass", ["−6 + 2 = −4"], []),
        ("forward pass", ["−4 × −6 = 24"], []),
        ("backward pass", ["1"], []),
        ("backward pass", ["1 × −6 = −6"], []),
        ("backward pass", ["1 × −4 = −4", "0 + −4 = −4"], []),
        ("backward pass", ["−6 × 1 = −6", "−4 + −6 = −10"], []),
        ("backward pass", ["−6 × 1 = −6", "0 + −6 = −6"], ["−6"]),
        ("backward pass", ["−10 × −3 = 30", "−6 + 30 = 24"], ["24"]),
        ("backward pass", ["−10 × 2 = −20"], ["24"]),
    ]
    assert page.locator(".role").all_inner_texts() == [
        "upstream gradient",
        "local derivative",
        "contribution",
    ]
    page.click("#back", click_count=2)
    assert (on_card(page, "a", "grad"), on_card(page, "b", "grad")) == (["−6"], [])
    page.click("#first")
    assert (on_card(page, "a", "value"), on_card(page, "L", "value")) == (["2"], [])


def test_keys_stop_at_the_ends_and_nothing_moves(show):
    page = show(viz.steps(worked_example()).html())
    boxes = (
        "[...document.querySelectorAll('.node, button, #panel')].map(e => e.getBoundingClientRect().toJSON())"
    )
    start = page.evaluate(boxes)
    page.keyboard.press("ArrowLeft")
    for number in [*range(2, 16), 15]:
        page.keyboard.press("ArrowRight")
        assert page.inner_text("#count") == f"step {number} of 15"
        assert page.evaluate(boxes) == start
    assert on_card(page, "W1", "grad") == ["0.1998", "0.3996", "0.0839", "0.1678"]
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#count") == "step 14 of 15"


def test_play_pauses_and_stops_at_the_end(show):
    page = show(viz.steps(shared_node()).html())
    page.click("#play")
    page.clock.run_for(4000)
    page.click("#play")
    paused = page.input_value("#slider")
    page.clock.run_for(10_000)
    assert 3 <= int(paused) == int(page.input_value("#slider")) < 10
    page.click("#play")
    page.clock.run_for(60_000)
    assert (page.inner_text("#count"), page.inner_text("#play")) == ("step 11 of 11", "Play")


def test_two_steppers_share_a_page(show):
    page = show(
        "<meta charset=utf-8>" + "".join(viz.steps(f())._repr_html_() for f in (shared_node, worked_example))
    )
    first, second = page.main_frame.child_frames
    first.click("#next")
    second.click("#last")
    page.keyboard.press("ArrowLeft")
    assert (first.inner_text("#count"), second.inner_text("#count")) == ("step 2 of 11", "step 14 of 15")
    assert equations(first) == ["2 × −3 = −6"]


@pytest.mark.parametrize("in_notebook", [False, True])
def test_names_are_literal(show, in_notebook):
    stepper = viz.steps(np.stack([te.Value(1.0, name) for name in ODD_NAMES]).named("</script>"))
    page = show("<meta charset=utf-8>" + stepper._repr_html_() if in_notebook else stepper.html())
    frame = page.frames[-1]
    assert set(ODD_NAMES) <= set(frame.locator("svg text").all_text_contents())
    assert frame.inner_text("footer").startswith("</script> is not a scalar")
    frame.click("#last")
    for name in reversed(ODD_NAMES):
        assert frame.locator(".symbol").last.text_content() == f"∂</script>/∂{name}"
        page.keyboard.press("ArrowLeft")


@pytest.mark.parametrize("length", [25, 1000], ids=["scrolled", "folded"])
def test_the_last_step_of_a_long_graph_is_in_view(show, length):
    page = show(viz.steps(chain(length)).html())
    page.click("#last")
    assert on_card(page, "w", "grad") == [str(length)]
    node, pane = (page.locator(x).bounding_box() for x in (".node.active", "#picture"))
    for start, length in (("x", "width"), ("y", "height")):
        assert pane[start] <= node[start] <= pane[start] + pane[length] - node[length]
