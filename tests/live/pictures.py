"""Reports in the two forms that are pictures, and the page in real Chromium."""

import os

import pytest
from builds import BUILD, DEBIAN, ROOT
from jobs import Job, expectation, from_one_look, mqdump, run, settled

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1100,1400",
]
# Each is given as a name, and a terminal shows the second.
HOSTILE = {
    "markup": ("<img src=x onerror=alert(1)><b>&amp;&#60;", "<img src=x onerror=alert(1)><b>&amp;&#60;"),
    "script": ("</script><script>alert(1)</script><!--", "</script><script>alert(1)</script><!--"),
    "quotes": ("\"];x->y['%s%n{} /*DATA*/ \\N\\", r"""\"];x->y['%s%n{} /*DATA*/ \\N\\"""),
    "bytes": ("a\x1b[2J\n\udcff\udcc3\uffff\u202eé", r"a\x1b[2J\n\xff\xc3\uffff\u202eé"),
}


def render(form, *words, **options):
    done = mqdump(*words, "--format", form, **options)
    assert done.returncode == 1, done.stderr
    return done.stdout


def in_both_forms(*words, **options):
    return {form: render(form, *words, **options) for form in ("dot", "html")}


@pytest.fixture(scope="module")
def wrong_tag():
    with Job(DEBIAN, "hangs", "wrong_tag") as job:
        settled(job, from_one_look(expectation(job)))
        only_one = render("html", job.pid, "--confirm", "0", "--ranks", "1", "--tag", "0")
        # Graphviz is not at hand, as on a compute node.
        forms = in_both_forms(job.pid, "--confirm", "0.1", env={"PATH": str(job.folder)})
        return {**forms, "only_one": only_one, "pids": job.pids}


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    """10,000 made-up ranks: 3 has sent 1 the wrong tag, every 1000th waits for a wildcard, the rest in a barrier."""
    done = run(BUILD / "bench/synthetic-job", tmp_path_factory.mktemp("synthetic"), 10_000)
    assert done.returncode == 0, done.stderr
    return in_both_forms(*done.stdout.splitlines())


def named_job(build, name, folder):
    """Both forms for a job whose communicator and datatype have this name, and its program and source nearly so."""
    file_name = name.replace("/", "|")
    # The source's name gets into the graph's boxes. In a #line it needs no quoting but C's own.
    in_c = "".join(f"\\{byte:03o}" for byte in os.fsencode(file_name))
    source = folder / "states.c"
    source.write_text(f'#line 1 "{in_c}"\n' + (ROOT / "fixtures/states.c").read_text())
    program = build.compile(source, folder / "states", f"-I{ROOT}/fixtures").rename(folder / file_name)
    with Job(build, program, "names", ranks=2, env={"FIXTURE_NAME": name}) as job:
        settled(job, ("likely_deadlock", "tag_mismatch", [0, 1]))
        return in_both_forms(job.pid, "--confirm", "0")


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        self.path = path

    def open(self, html, width=1100, scheme="light"):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.browser.get("about:blank")
        self.path.write_text(html)
        self.browser.get(self.path.as_uri())

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.browser.execute_script(script, selector)

    def rows(self):
        cells = self.texts("#operations td")
        return [tuple(cells[first : first + 8]) for first in range(0, len(cells), 8)]

    def envelopes(self):
        """Rank, queue, peer and tag."""
        return [(row[0], *row[2:5]) for row in self.rows()]

    def fill(self, **fields):
        self.find("[type=reset]").click()
        for name, value in fields.items():
            self.find(f"[name={name}]").send_keys(value)
        # The form is cleared a moment before the table follows.
        self.browser.execute_async_script("setTimeout(arguments[0])")

    def click_box(self, title):
        boxes = self.browser.find_elements("css selector", "#graph .node")
        (box,) = [each for each in boxes if each.text.split("\n")[0] == title]
        box.click()

    def evaluate(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def press(self, *keys):
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.browser).send_keys(*(getattr(Keys, key) for key in keys)).perform()

    def describe_cell(self, sender, receiver):
        """In a job of four ranks."""
        self.evaluate("document.getElementById('matrix').focus()")
        self.press(*["UP", "LEFT"] * 4, *["DOWN"] * sender, *["RIGHT"] * receiver)
        return self.find("#cell").text


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    # Imported here, so that the graph's tests need no Selenium.
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    profile = f"--user-data-dir={tmp_path_factory.mktemp('profile')}"
    for flag in [*CHROMIUM_FLAGS, profile, *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as driver:
        yield driver


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path / "report.html")
    errors = [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]
    assert errors == []
