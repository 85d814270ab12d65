from email import message_from_bytes, policy

from Products.MailHost.MailHost import MailBase


def test_a_notice_is_mailed_to_the_sites_address(editor, monkeypatch):
    sent = []
    monkeypatch.setattr(MailBase, "_send", lambda self, *mail, **options: sent.append(mail))
    editor.host.notify("Unaddressed", "This one is only logged.")
    with editor.editing() as site:
        site.portal_registry["plone.email_from_address"] = "web@example.org"
    editor.host.notify("Agent “café” fails", "Cause: the receiver is down…")
    with editor.editing() as site:
        site.portal_registry["plone.email_from_address"] = None
    [(_, recipients, raw, *_)] = sent
    mail = message_from_bytes(raw, policy=policy.default)
    assert (recipients, mail["Subject"]) == (["web@example.org"], "Agent “café” fails")
    assert mail.get_content().strip() == "Cause: the receiver is down…"
