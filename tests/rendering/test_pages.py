"""The pages, in a real browser."""

from tests.rendering.browser import opened


def charts(page, count):
    page.wait_for_function(
        f"() => document.querySelectorAll('.chart .plot-container').length == {count}"
    )
    return page.locator(".chart").all()


def test_a_plans_page_draws_its_figures_and_keeps_names_as_text(command, tmp_path):
    command("plan layer_norm 202x8 -t toy --html plan.html")
    with opened(tmp_path / "plan.html") as page:
        memory, timeline, balance = charts(page, 3)
        assert "tile 0 needs 1,648 of 1,024 bytes" in page.locator(".cards").inner_text()
        legend = memory.locator(".legendtext").all_text_contents()
        assert "limit: 1,024 bytes" in legend
        assert legend[1].startswith("</script><a href=")
        assert page.locator("main a:not(.modebar a)").count() == 0

        fuller, lighter = (bar.bounding_box() for bar in balance.locator(".bars .point").all())
        assert fuller["height"] > lighter["height"] > 0
        load, _, compute, _ = (bar.bounding_box() for bar in timeline.locator(".bars .point").all())
        assert abs(load["width"] / compute["width"] - 510 / 408) < 0.02

        timeline.scroll_into_view_if_needed()
        timeline.locator(".bars .point").first.hover(force=True)
        assert "tiles 0-1: 510 overhead cycles" in timeline.locator(".hovertext").text_content()


def test_a_sweeps_page_plots_the_cliff(command, tmp_path):
    command(
        "compare layer_norm Nx768 --dtype float16 -t ipu_mk2,ipu_mk2(planner=tuned) "
        "--sweep N=17662..17664 --html sweep.html"
    )
    with opened(tmp_path / "sweep.html") as page:
        vendors, tuned = (
            [round(point.bounding_box()["y"]) for point in line.locator(".point").all()]
            for line in charts(page, 3)[0].locator(".scatterlayer .trace").all()
        )
        assert vendors[0] == vendors[1] < vendors[2]  # the screen's y runs downwards
        assert tuned == [vendors[2]] * 3


def test_a_comparisons_page_tells_estimates_from_measurements(command, tmp_path):
    command("compare layer_norm 200x8 -t toy,toy(tiles=8),reference --html compare.html")
    with opened(tmp_path / "compare.html") as page:
        assert charts(page, 1)[0].locator(".legendtext").all_text_contents() == [
            "estimated",
            "estimated, but does not fit",
            "measured on this machine",
        ]
