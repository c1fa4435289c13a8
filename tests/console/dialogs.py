def submit_dialog(within, name, **fields):
    """Open the dialog of command `name`, fill in `fields`, and submit it."""
    within.get_by_role("button", name=name, exact=True).click()
    dialog = within.get_by_role("dialog")
    for label, text in fields.items():
        dialog.get_by_label(label).fill(text)
    dialog.get_by_role("button", name=name, exact=True).click()
