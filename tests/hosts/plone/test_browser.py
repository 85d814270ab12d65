"""The smallest installation, from installing the add-on to removing the package."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pushsync_plugin.hosts.plone.profile import PACKAGE
from tests.hosts.plone.instance import ADMIN, eventually

pytestmark = pytest.mark.outside


class Manager:
    """Works the site's own pages."""

    def __init__(self, page, url):
        self.page, self.url = page, url
        self.go("login")
        page.fill("#__ac_name", ADMIN[0])
        page.fill("#__ac_password", ADMIN[1])
        self.press("#buttons-login")

    def go(self, path):
        self.page.goto(f"{self.url}/{path}")

    def press(self, selector):
        with self.page.expect_navigation():
            self.page.locator(selector).last.click()

    def follow(self, path, selector):
        """A link in one of the toolbar's menus."""
        self.go(path)
        self.page.goto(self.page.get_attribute(selector, "href"))

    def add_on(self, verb):
        self.go("prefs_install_products_form")
        self.press(f'form:has([name="{verb}_product"][value="{PACKAGE}"]) [type=submit]')

    def add_agent(self, name, principal, engine):
        self.go("@@overview-controlpanel")
        self.press("#content a:has-text('pushsync')")
        self.press("#pushsync a:text('Add an agent')")
        self.press("#pushsync a:has(h2:text('opensearch'))")
        self.page.select_option("[name=principal]", principal)
        for summary in self.page.locator("#pushsync details:not([open]) summary").element_handles():
            summary.click()
        settings = {"setting-url": engine.url, "setting-index": name}
        for field, value in {"name": name, **settings}.items():
            self.page.fill(f"#pushsync [name={field}]", value)
        self.press("#pushsync button[value=save]")
        if principal != "anonymous":
            self.page.check("#pushsync [name=accepted]")
            self.press("#pushsync button[value=save]")
        expect(self.page.locator("#pushsync")).to_contain_text("The agent was added.")

    def add(self, kind, title):
        self.go(f"++add++{kind}")
        self.page.fill("#form-widgets-IDublinCore-title", title)
        self.press("#form-buttons-save")

    def transition(self, path, name):
        self.follow(path, f"#workflow-transition-{name}")

    def share(self, path, group):
        self.go(f"{path}/@@sharing?search_term={group}")
        self.page.check(f'tr:has([name="entries.id:records"][value="{group}"]) [name*=role_Reader]')
        self.press("#sharing-save-button")

    def move(self, path, folder):
        self.follow(path, "#plone-contentmenu-actions-cut")
        self.follow(folder, "#plone-contentmenu-actions-paste")

    def delete(self, path):
        self.go(f"{path}/delete_confirmation")
        self.press("#form-buttons-Delete")


def test_opensearch_follows_a_manager_at_work_and_no_trace_is_left(
    instance, page, opensearch, tmp_path
):
    engine = opensearch
    with instance.serving() as url:
        site = f"{url}/Plone".replace("127.0.0.1", "localhost")  # Plone has no theme at the first.

        def finds(public, reviewers):
            def held(index):
                records = engine.search(index).values() if engine.exists(index) else ()
                return sorted(record["url"].removeprefix(f"{site}/") for record in records)

            eventually(lambda: (held("public"), held("reviewers")), (public, reviewers))

        manager = Manager(page, site)
        manager.add("Folder", "News")
        manager.transition("news", "publish")
        manager.add_on("install")
        manager.add_agent("public", "anonymous", engine)
        manager.add_agent("reviewers", "group:Reviewers", engine)
        finds(["news"], ["news"])

        manager.add("Document", "Launch")
        manager.transition("launch", "publish")
        finds(["launch", "news"], ["launch", "news"])
        manager.transition("launch", "retract")
        finds(["news"], ["news"])
        manager.share("launch", "Reviewers")
        finds(["news"], ["launch", "news"])
        manager.move("launch", "news")
        finds(["news"], ["news", "news/launch"])
        manager.go("@@pushsync")
        page.screenshot(path=tmp_path / "panel.png", full_page=True)
        manager.delete("news")
        finds([], [])

        manager.go("@@pushsync/search")
        manager.press("#pushsync button:text('Switch search on')")
        expect(page.locator("#pushsync")).to_contain_text('"search" answers', timeout=60_000)

        manager.add_on("uninstall")
        manager.go("@@overview-controlpanel")
        expect(page.locator("#content")).not_to_contain_text("pushsync")
        manager.add("Document", "Afterwards")

    inspection = Path(__file__).with_name("without_package.py")
    python = _python_without_pushsync(tmp_path / "environment")
    subprocess.run([python, "-I", inspection, instance.conf], check=True, cwd=tmp_path)
    assert not [path for path in (instance.home / "var/pushsync").rglob("*") if path.is_file()]


def _python_without_pushsync(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if "pushsync" not in each.name:
            (packages / each.name).symlink_to(each)
    return folder / "bin/python"
