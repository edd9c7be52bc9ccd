"""A report as one HTML page, with no script and nothing to fetch."""

from specrecipe.report import charts
from specrecipe.report.comparison import Comparison, setting_of
from specrecipe.report.observed import whole_document
from specrecipe.templating import render_template


def as_html(comparison: Comparison) -> str:
    return render_template(
        "report.html.j2",
        document=whole_document(comparison),
        frame=charts,
        charts={level: charts.speedup_chart(comparison, level) for level in comparison.levels},
        heatmaps={level: charts.heatmap(comparison, level) for level in comparison.levels},
        setting_of=setting_of,
    )
