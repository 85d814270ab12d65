from tests.receivers.smtp import mail_server


def test_a_notice_is_mailed_to_the_sites_address(editor):
    with mail_server() as inbox:
        with editor.editing() as site:
            site.portal_registry["plone.smtp_host"] = "127.0.0.1"
            site.portal_registry["plone.smtp_port"] = inbox.port
        editor.host.notify("Unaddressed", "This one is only logged.")
        with editor.editing() as site:
            site.portal_registry["plone.email_from_address"] = "web@example.org"
        editor.host.notify("Agent “café” fails", "Cause: the receiver is down…")
    with editor.editing() as site:
        site.portal_registry["plone.email_from_address"] = None
    [mail] = inbox
    assert (mail.recipients, mail["Subject"]) == (["web@example.org"], "Agent “café” fails")
    assert mail.get_content().strip() == "Cause: the receiver is down…"
