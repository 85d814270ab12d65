"""The files that a talk's page shows besides its attachments, as tables with the same columns.

A `paper` was accepted in peer reviewing, and `proceedings` were published by editing.
"""

from pushsync_plugin.hosts.indico.database import event_setting

_FILE = "f.filename, f.content_type, f.size, f.md5, f.storage_backend, f.storage_file_id"


def _has_feature(name: str) -> str:
    return f"{event_setting('features', 'enabled', '[]', 'c.event_id')} ? '{name}'"


REVIEWER_TABLES = ("judges", "content_reviewers", "layout_reviewers")
_REVIEWERS = " UNION ".join(
    f"SELECT user_id FROM event_paper_reviewing.{table} WHERE contribution_id = c.id"
    for table in REVIEWER_TABLES
)
# While accepted papers are hidden, `insiders` are those who see one without an entry in an ACL.
_INSIDERS = f"""CASE
    WHEN {event_setting("paper_reviewing", "hide_accepted", "false", "c.event_id")}::boolean
    THEN ARRAY(SELECT 'user:' || id FROM users.users WHERE NOT is_deleted AND id IN ({_REVIEWERS}
        UNION SELECT submitter_id FROM event_abstracts.abstracts WHERE id = c.abstract_id)) END"""
_EDITABLE_TYPE = "(ARRAY['paper', 'slides', 'poster'])[editable.type]"

SHOWN = {
    "paper": f"""(SELECT f.id, c.id AS talk, c.event_id, c.session_id, c.is_deleted,
            {_INSIDERS} AS insiders, 'paper' AS type, r.id AS revision, r.judgment_dt AS at, {_FILE}
        FROM events.contributions c
        JOIN event_paper_reviewing.files f ON f.contribution_id = c.id
        JOIN event_paper_reviewing.revisions r ON r.id = f.revision_id AND r.state = 2 -- accepted
        LEFT JOIN event_paper_reviewing.file_types t ON t.id = f.file_type_id
        WHERE t.publishable IS NOT FALSE AND {_has_feature("papers")}) papers""",
    "proceedings": f"""(SELECT f.id, c.id AS talk, c.event_id, c.session_id, c.is_deleted,
            NULL AS insiders, {_EDITABLE_TYPE} AS type, r.revision_id AS revision,
            f.created_dt AS at, {_FILE}
        FROM events.contributions c
        JOIN event_editing.editables editable ON editable.contribution_id = c.id
        JOIN event_editing.revision_files r ON r.revision_id = editable.published_revision_id
        JOIN event_editing.file_types t ON t.id = r.file_type_id AND t.publishable
        JOIN indico.files f ON f.id = r.file_id
        WHERE NOT editable.is_deleted AND {_has_feature("editing")}
        AND {event_setting("editing", "editable_types", '["paper"]', "c.event_id")}
            ? {_EDITABLE_TYPE}) papers""",
}
