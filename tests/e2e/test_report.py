"""`gpubuild report` in a real browser, and `build --trace`."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.harness import REPOSITORY, Project, create_fragment_shader, create_plugin

# Returns each visible text whose contrast ratio, as WCAG defines it, is under 4.5.
FIND_LOW_CONTRAST = """() => {
  const getLuminance = (color) => color.match(/[\\d.]+/g).slice(0, 3).map((c) => c / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const getBackground = (node) => {
    const color = getComputedStyle(node).backgroundColor;
    return color === "rgba(0, 0, 0, 0)" ? getBackground(node.parentElement) : color;
  };
  return [...document.querySelectorAll("header *, main :not(svg *, option)")]
    .filter((node) => [...node.childNodes].some((child) => child.nodeValue?.trim()))
    .filter((node) => {
      const values = [getComputedStyle(node).color, getBackground(node)].map(getLuminance);
      return Math.max(...values) / Math.min(...values) < 4.5;
    }).map((node) => node.textContent);
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_report(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)

    def open_page(project, fragment="", width=1280):
        page.set_viewport_size({"width": width, "height": 500})
        page.goto("about:blank")
        page.goto(f"{(project.root / 'report.html').as_uri()}#{fragment}")
        return page

    yield open_page
    page.close()
    assert not errors


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("example"), tmp_path_factory.mktemp("cache"))
    shutil.copytree(REPOSITORY / "examples/passes", project.root, dirs_exist_ok=True)
    project.run("report", "--target", "generic,gen8,xe2")
    return project


def get_names(page):
    return page.locator("tbody th a").all_inner_texts()


def test_page_shows_what_each_pass_did(project, tmp_path, open_report):
    shutil.copytree(REPOSITORY / "examples/passes", project.root, dirs_exist_ok=True)
    with (project.root / "gpubuild.toml").open("a") as file:
        file.write('[[override]]\nfiles = ["*.cl"]\nemit = ["spv", "zebin"]\n')
    project.env |= {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": str(tmp_path / "dumps")}
    project.run("report", "--target", "xe-hpc")
    assert not project.out.exists()
    assert not re.search(r'(src|href)="http|url\(http', (project.root / "report.html").read_text())
    page = open_report(project)
    expect(page.locator("#summary")).to_have_text("8 outputs, 7 changed by a pass, 0 failed")
    assembly = next((tmp_path / "dumps").glob("*.asm")).read_text()
    expect(page.locator("#table")).to_contain_text(
        f"{re.search('instCount (.*)', assembly)[1]} instructions"
    )
    expect(page.locator("#table")).to_contain_text("0 spill bytes")
    page.select_option("#only", "divergent-barrier")
    expect(page.locator("#pages")).to_have_text("1\N{EN DASH}1 of 1")
    page.click("tbody th a")
    expect(page.locator("#detail")).to_contain_text(re.compile(r"\+ +%v\d+ = alloca i1"))
    assert {*re.findall(r'<g class="(\w+)', page.content())} == {"dispatch", "workgroup", "varying"}
    page.click("#timings-link")
    expect(page.locator("#detail")).to_contain_text("the front end 'glslang'")


def test_list_is_filtered_by_target_and_sorted(example, open_report):
    page = open_report(example, "only=Changed+by+a+pass")
    expect(page.locator("tbody tr")).to_have_count(7)
    page.select_option("#target", "xe2")
    expect(page.locator("tbody tr")).to_have_count(6)
    rows = json.loads(page.locator("#index").text_content())["rows"]
    sizes = {source: row["xe2"]["outputs"][0]["size"] for source, _, row in rows}
    for order in "descending", "ascending":
        page.get_by_role("link", name=re.compile("^xe2")).press("Enter")
        expect(page.locator(f"[aria-sort={order}] a")).to_be_focused()
        listed = [sizes[name] for name in get_names(page)]
        assert listed == sorted(listed, reverse=order == "descending")
    page.fill("#filter", "absent")
    expect(page.locator("#empty")).to_have_text("No shader matches these filters.")


@pytest.mark.parametrize("width", [800, 1280])
def test_targets_and_details_are_in_view(example, open_report, width):
    page = open_report(example, width=width)
    expect(page.locator("thead th").last).to_be_in_viewport(ratio=1)
    page.locator("tbody th a").last.click()
    expect(page.locator("h2")).to_be_in_viewport()
    page = open_report(example, width=400)
    page.evaluate("rows.scrollLeft = 1000")
    expect(page.locator("tbody th").first).to_be_in_viewport(ratio=1)


def test_keyboard_opens_and_closes_details(example, open_report):
    page = open_report(example)
    for name in "prefix_sum.comp", "motion_blur.frag":
        link = page.get_by_role("link", name=name)
        link.press("Enter")
        expect(page.locator("h2")).to_contain_text(name)
        expect(page.locator("#detail")).to_be_focused()
        assert page.evaluate("detail.scrollTop") == 0
        assert page.evaluate("detail.scrollTop = 50, detail.scrollTop")
        page.keyboard.press("Tab")
        expect(page.locator("#back")).to_be_focused()
        page.evaluate("detail.scrollTop = 50")
        page.keyboard.press("Escape")
        expect(link).to_be_focused()


def test_details_show_the_source_the_barrier_and_the_branch(example, open_report):
    page = open_report(example, "open=prefix_sum.comp&on=generic")
    expect(page.locator(".source .marked").last).to_contain_text("barrier();")
    expect(page.locator("h3").last).to_contain_text("after the passes")
    assert {"barrier", "diverges"} <= set(
        ", ".join(page.locator(".mark").all_text_contents()).split(", ")
    )
    page.click("#back")
    expect(page.locator("#table")).to_be_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_sufficient_contrast(example, open_report, scheme):
    for fragment, selector in ("", "tbody"), ("open=prefix_sum.comp&on=xe2", "h2"):
        page = open_report(example, fragment)
        page.emulate_media(color_scheme=scheme)
        page.wait_for_selector(selector)
        assert page.evaluate(FIND_LOW_CONTRAST) == []


def test_start_up_is_not_charged_to_a_source(project, open_report):
    # The first run in each process is slow, and so is every run of a shader that multiplies.
    body = """
        time.sleep(1.5 * (not hasattr(os, "is_warm")) + 0.4 * bool(function.find("fmul")))
        os.is_warm = True
    """
    project.write({"a.frag": create_fragment_shader(), "z.frag": create_fragment_shader("2.0")})
    project.write(
        {"m.frag": create_fragment_shader("gl_FragCoord.x * 3.0"), "p.py": create_plugin(body)}
    )
    project.configure('plugins = ["p.py"]\npasses.mine.enabled = true').run("report", "-j1")
    page = open_report(project, "view=timings")
    expect(page.locator("#detail table").last.locator("td").first).to_have_text("m.frag")


def test_names_and_messages_stay_text_and_links_survive_a_rebuild(project, open_report):
    markup = "</script><img src=x onerror=alert(1)><!--$style"
    project.write(
        {"<script>.frag": create_fragment_shader(head=f"// {markup}"), "bad.frag": "nonsense"}
    )
    project.write({"mine.py": create_plugin(f"context.warning(function, {markup!r})")})
    project.configure('plugins = ["mine.py"]\npasses.mine.enabled = true')
    assert "1 failed" in project.run("report", status=1).stdout
    page = open_report(project)
    assert get_names(page) == ["<script>.frag", "bad.frag"]
    expect(page.locator("td .error")).to_have_text("failed")
    fragment = page.locator("tbody th a").first.get_attribute("href")[1:]
    project.write({"!first.frag": create_fragment_shader()}).run("report", status=1)
    page = open_report(project, fragment)
    expect(page.locator("h2")).to_contain_text("<script>.frag")
    expect(page.locator("p.warning")).to_contain_text(markup)
    expect(page.locator("img")).to_have_count(0)
    expect(open_report(project, "open=gone.frag").locator("#detail")).to_contain_text("no such job")


def test_five_thousand_outputs_are_paginated(project, open_report):
    targets = sorted(path.stem for path in (REPOSITORY / "configs").glob("*.toml"))[-10:]
    project.write({"a.frag": create_fragment_shader("N")}).configure(f"""
        targets = {targets}
        shaders = [{{ files = ["a.frag"], permutations.N = {list(range(500))} }}]
    """).run("report")
    page = open_report(project, "page=abc")
    expect(page.locator("#summary")).to_contain_text("5,000 outputs")
    expect(page.locator("#pages")).to_contain_text("1\N{EN DASH}100 of 500")
    page.evaluate("rows.scrollTop = 500")
    page.click("#next")
    expect(page.locator("#pages")).to_contain_text("101\N{EN DASH}200 of 500")
    assert page.evaluate("rows.scrollTop") == 0
    assert len(get_names(open_report(project, "page=4"))) == 100
    assert len(get_names(open_report(project, "filter=frag+n%3D499"))) == 1


def test_trace_has_each_phase_within_its_task(project):
    project.write({"a.frag": create_fragment_shader("sin(gl_FragCoord.x)")})
    project.configure("passes.trig-range-reduction.enabled = true").build("--trace", "trace.json")
    events = json.loads((project.root / "trace.json").read_text())["traceEvents"]
    spans = {e["name"]: (e["ts"], e["ts"] + e["dur"], e["tid"]) for e in events if e["ph"] == "X"}
    names = "the front end 'glslang'", "the optimizer", "the pass 'trig-range-reduction'"
    phases, task, build = [spans[name] for name in names], spans["a.frag"], spans["gpubuild build"]
    times = [
        build[0],
        task[0],
        *(time for phase in phases for time in phase[:2]),
        task[1],
        build[1],
    ]
    assert times == sorted(times)
    assert {phase[2] for phase in phases} == {task[2]} != {build[2]}
    assert project.build("--trace", "trace.json").compiled == 0
