"""The report as a reviewer uses it, from the disk."""

import csv
import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from csam_monai.inference.preview import segmentation_preview
from csam_monai.reports import write_report
from csam_monai.reports.view import PLAIN
from csam_monai.tasks.heart.report import VIEW as HEART
from csam_monai.tasks.prostate.report import VIEW as CANCER
from tests.reports.browser import start_browser
from tests.reports.folders import beating_square, cine_preview, patients_table, stack_of, write_results

webdriver = pytest.importorskip("selenium.webdriver")
Keys = webdriver.Keys
AWKWARD = ["<img src=x onerror=document.title=1>", "=1+1", "a#b?c=%41 &amp;", 'it\'s "x", é心', "__proto__", "007"]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, folder, view=PLAIN):
        self.driver.get(write_report(folder, view).as_uri())
        self.settle()

    def reload(self):
        self.driver.refresh()
        self.settle()

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.driver, 20, 0.02).until(lambda _: condition())

    def settle(self):
        self.wait(lambda: self.find("#viewer").get_attribute("aria-busy") == "false")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(found => found.textContent)"
        return self.driver.execute_script(script, selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def click(self, selector):
        self.find(selector).click()
        self.settle()

    def press(self, *keys):
        for key in keys:
            webdriver.ActionChains(self.driver).send_keys(key).perform()
            self.settle()

    def pixels(self, selector="#panels canvas"):
        return np.asarray(Image.open(io.BytesIO(self.find(selector).screenshot_as_png)).convert("RGB")).astype(int)

    def outline(self):
        """How many pixels wide the first picture's outline is. The first label is blue."""
        red, _, blue = self.pixels().T
        return (blue - red > 40).any(1).sum()

    def saved_marks(self, folder):
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)})
        self.click("#save")
        self.wait(lambda: (folder / "review.csv").exists() and (folder / "review.csv").stat().st_size)
        with (folder / "review.csv").open(encoding="utf-8-sig", newline="") as stream:
            return {row["id"]: (row["mark"], row["note"]) for row in csv.DictReader(stream)}


@pytest.fixture(scope="module")
def driver():
    with start_browser() as started:
        yield started


@pytest.fixture
def page(driver):
    yield Page(driver)
    driver.execute_script("localStorage.clear()")
    assert driver.get_log("browser") == []


def cines(folder, ids, **tables):
    cases = {"id": ids, "review_score": np.linspace(0.9, 0.1, len(ids))}
    return write_results(folder, cases, dict.fromkeys(ids, cine_preview()), **tables)


def test_a_cine_scrolls_plays_and_loses_its_outline(page, tmp_path):
    curves = {"id": "a", "frame": range(6), "volume_ml_cavity": np.linspace(90, 40, 6)}
    page.open(cines(tmp_path, ["a", "b"], volume_curves=curves))
    page.click("#to-look-at button")
    assert (page.text("#slice-number"), page.text("#frame-number")) == ("2", "0")
    assert len(page.texts("#strip canvas")) == 5 and {"ED", "ES"} <= set(page.texts("#charts text"))
    largest = page.outline()
    page.press(*[Keys.DOWN] * 3)
    assert page.text("#slice-number") == "4" and 0 < page.outline() < largest
    wheel = webdriver.common.actions.wheel_input.ScrollOrigin.from_element(page.find("#panels"))
    webdriver.ActionChains(page.driver).scroll_from_origin(wheel, 0, -100).perform()
    page.wait(lambda: page.text("#slice-number") == "3")
    page.press(Keys.UP, "e")
    assert page.text("#frame-number") == "5" and page.texts("#frame-marks [aria-pressed=true]") == ["ES"]
    assert 0 < page.outline() < 0.9 * largest
    page.press(Keys.RIGHT)
    assert page.texts("#frame-marks [aria-pressed=true]") == ["ED"] and page.outline() == largest
    page.press("o")
    assert page.outline() == 0 and page.pixels().max() > 240
    page.press(" ")
    page.wait(lambda: page.text("#frame-number") != "0")
    page.press(" ", "n")
    assert page.text("#play span") == "Play" and page.text("#case-id") == "b" and page.outline() == 0
    page.press("p")
    assert page.text("#case-id") == "a"


def test_marks_survive_a_reload_and_are_saved_as_text(page, tmp_path):
    page.open(cines(tmp_path / "100% of #1?", AWKWARD))
    page.click("#to-look-at button")
    note = '=HYPERLINK("x"), <b>an arrow</b>\n5% #?'
    page.press("c", note, Keys.ESCAPE)
    for name, key in zip(AWKWARD, "raaarn", strict=True):
        assert page.text("#case-id") == name and page.outline() > 0
        page.press(key)
    page.reload()
    assert page.text("#case-id") == AWKWARD[-1] and page.text("#progress") == "3 accepted, 2 rejected, 1 left"
    assert page.texts("#cases td:first-child") == AWKWARD and page.texts("img") == []
    assert page.saved_marks(tmp_path) == {
        AWKWARD[0]: ("rejected", f"'{note}"),
        "'=1+1": ("accepted", ""),
        AWKWARD[2]: ("accepted", ""),
        AWKWARD[3]: ("accepted", ""),
        "__proto__": ("rejected", ""),
        "007": ("", ""),
    }
    page.click("#show [value=rejected]")
    assert page.texts("#queue-list .name") == [AWKWARD[0], "__proto__"]
    assert page.find("#note").get_property("value") == note
    page.press("x")
    assert page.text("#progress") == "3 accepted, 1 rejected, 2 left"


def test_a_large_cohort_is_searched_sorted_and_opened_from_its_table(page, tmp_path):
    patients = patients_table(1000)[["patient", "id", "lv_ef_percent", "true_lv_ef_percent"]].assign(site="north")
    patients.loc[[700, 800], ["lv_ef_percent", "site"]] = [[9.0, "south"], [np.nan, "south"]]
    cases = pd.concat([patients, patients[700:701].assign(id="p700_es")])[["id", "patient"]]
    page.open(write_results(tmp_path, cases, {"p700": cine_preview()}, patients=patients), HEART)
    assert 0 < len(page.texts("tbody tr")) < 200  # what keeps it quick
    assert page.driver.execute_script("return performance.getEntriesByType('resource').length") == 0
    shown = len(page.texts("#patients tbody tr"))
    page.driver.execute_script("arguments[0].scrollTop = 1e6", page.find("#patients .scroll"))
    page.wait(lambda: len(page.texts("#patients tbody tr")) > shown)
    page.click("#patients th:nth-child(2) button")
    assert page.texts("#patients tbody tr:first-child td") == ["p700", "9.0"]
    page.find("#patients [type=search]").send_keys("south")
    page.click("#patients [type=checkbox]")
    assert page.texts("#patients td:last-child") == ["south"] * 2
    page.click("#patients tbody tr")
    assert page.text("#case-id") == "p700" and page.outline() > 0 and page.texts("#facts td")[:2] == ["LV EF, %", "9.0"]
    page.wait(lambda: page.find("img[alt^=Bland]").get_property("naturalWidth") > 0)
    page.press("a")
    assert page.texts("#patients [data-mark=accepted]") == []  # its other case is still to see
    page.click("#patients tbody tr")
    page.click("#related button")
    page.press("r")
    assert page.texts("#patients [data-mark=rejected]") == ["p700"]


def test_sequences_stand_side_by_side_and_a_lesion_leads_to_its_slice(page, tmp_path):
    image, mask = (array[..., 0] for array in beating_square())
    images = {"T2": image, "ADC": 200 - image, "high b": image}
    preview = segmentation_preview(stack_of(mask), images, mask, None, np.roll(mask, 2, 0))
    lesions = {"id": ["a"], "lesion": 1, "score": 0.7, "i": 1.0, "j": 2.0, "k": 3.8}
    page.open(write_results(tmp_path, {"id": ["a"], "score": 0.7}, {"a": preview}, lesions=lesions), CANCER)
    page.click("#lesions tbody tr")
    page.wait(lambda: page.text("#slice-number") == "4")
    panels = page.driver.find_elements("css selector", "#panels canvas")
    assert [panel.get_attribute("aria-label") for panel in panels] == list(images)
    assert len({panel.location["y"] for panel in panels}) == 1 and page.find("#truth").is_selected()
    t2, adc = (page.pixels(f"#panels canvas:nth-child({number})") for number in (1, 2))
    middle = t2.shape[0] // 2, t2.shape[1] // 2
    assert t2[middle].min() > 240 and adc[middle].max() < 15


def test_missing_pictures_are_said_to_be_missing(page, tmp_path):
    page.open(cines(tmp_path, ["a", "b"]))
    shutil.rmtree(tmp_path / "previews" / "b")
    page.reload()
    page.click("#cases tbody tr:nth-child(2)")
    assert 'Keep the folder "previews"' in page.find("#no-pictures").text and page.texts("#panels canvas") == []
    assert all("preview.js" in entry["message"] for entry in page.driver.get_log("browser"))
