"""Finding the Studio's controls in a real browser."""

from playwright.sync_api import expect

from workbench.studio.groups import prove, run, write

GROUPS = {"Write": write, "Prove": prove, "Run": run}


def show(lab, project, options=""):
    return lab.studio(f"import workbench as wb\nstudio = wb.Studio({project.root.name!r}, {options})\nstudio")


def button(studio, name):
    """Not one of the groups' own buttons, one of which is Run."""
    return studio.get_by_role("button", name=name, exact=True).and_(studio.locator(":not(nav .segments *)"))


def open_tab(studio, name):
    [title] = [title for title, group in GROUPS.items() if name.lower() in group.TABS]
    studio.get_by_role("navigation").get_by_role("button", name=title).click()
    studio.get_by_role("tab", name=name).click()


def case(studio, name):
    return studio.get_by_role("group", name="Visible cases").get_by_role("button", name=name)


def saved(studio, status="Saved"):
    expect(studio.locator(".editor .footer").get_by_role("status")).to_have_text(status)
