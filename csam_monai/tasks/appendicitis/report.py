"""The classifier's report."""

from __future__ import annotations

import pandas as pd

from csam_monai.reports.view import Order, View

HEADINGS = {
    "p_appendicitis": "P(appendicitis)",
    "p_complicated": "P(complicated)",
    "appendicitis": "truly appendicitis",
    "complicated": "truly complicated",
}


class AppendicitisView(View):
    lead_columns = ("class", "p_appendicitis", "appendicitis", "p_complicated", "complicated", "key_slices")
    hidden_columns = ("called_appendicitis", "called_complicated")
    headings = HEADINGS

    def order(self, cases: pd.DataFrame) -> Order:
        if "p_appendicitis" not in cases:
            return super().order(cases)
        if "appendicitis" in cases:
            return Order((cases["p_appendicitis"] - cases["appendicitis"]).abs(), "most wrong first")
        return Order(cases["p_appendicitis"], "likeliest appendicitis first")


VIEW = AppendicitisView()
