"""Checks a page with axe-core, and with the keyboard."""

from functools import cache

from tests.support.programs import ROOT, require_program

_AXE_SCRIPT = ROOT / ".tools/axe/node_modules/axe-core/axe.min.js"
_RUN_AXE = """async options => (await axe.run({resultTypes: ["violations"], preload: false, ...options}))
    .violations
    .filter(violation => ["serious", "critical"].includes(violation.impact))
    .map(violation => `${violation.id}: ${violation.nodes.map(node => node.target).join(", ")}`)"""
# The map's cells are exempt, because each rack's link lists the same nodes.
_LIST_UNREACHABLE_CONTROLS = """() =>
    [...document.querySelectorAll("a, button, input, select, textarea, summary")]
    .filter(control => control.checkVisibility() && !control.closest(".rack > div"))
    .filter(control => control.tabIndex != 0 || control.matches("a:not([href])"))
    .map(control => control.outerHTML)"""
_HAS_VISIBLE_FOCUS_IN_MAIN = """() => document.activeElement.matches("main *")
    && getComputedStyle(document.activeElement).outlineStyle != "none\""""


@cache
def _read_axe_script():
    if not _AXE_SCRIPT.is_file():
        require_program("axe-core")  # skips the test, or fails it in CI
    return _AXE_SCRIPT.read_text()


def list_serious_violations(page, *rule_ids):
    """Run the rules `rule_ids`, or by default all of them."""
    if not page.evaluate("() => 'axe' in window"):
        page.evaluate(_read_axe_script())  # the Content Security Policy would block a script element
    return page.evaluate(_RUN_AXE, {"runOnly": list(rule_ids)} if rule_ids else {})


def check_keyboard_access(page):
    """On a page that has just loaded, the skip link moves the focus to the content."""
    for key in ("Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    if page.locator("main :is(a, button, input)").count():
        assert page.evaluate(_HAS_VISIBLE_FOCUS_IN_MAIN), page.url
    assert page.evaluate(_LIST_UNREACHABLE_CONTROLS) == [], page.url
