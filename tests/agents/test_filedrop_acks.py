import pytest

from pushsync_plugin.agents.filedrop.acks import LARGEST, Contents, read_acknowledgement
from pushsync_plugin.changes import DELIVERED, Refused

SAID = {"t1": DELIVERED, "t2": Refused("Žádný gene, no locus"), "-3": DELIVERED, "t12": DELIVERED}
CLEAN = "key\tstatus\treason\nt1\tok\t\nt2\trejected\tŽádný gene, no locus\n'-3\tok\t\nt12\tok\t\n"
SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "semicolons": CLEAN.replace("\t", ";"),
    "commas and no quotes": CLEAN.replace("\t", ","),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n\t\t\n"),
    "title": "Import report, OK; 3 January\n\n" + CLEAN,
    "footer": CLEAN + "4 rows\n",
    "no headings": CLEAN.partition("\n")[2],
    "title and no headings": "Report\n" + CLEAN.partition("\n")[2],
    "case and spaces": "Record Key, STATUS, Message\n t1 , OK\nt2, Failed, "
    '"Žádný gene,\nno locus"\n-3, Accepted\nt12, Ok\n',
    "key last": "sep=;\nreason;status;key\nŽádný gene, no locus;error;t2\n;ok;-3\n;ok;t12\n;ok;t1",
    "error message": CLEAN.replace("reason", "Error message"),
    "id beside key": "id,key,status,comment,error code,error\n1,t1,ok\n"
    "2,t2,failed,Seen,7,Žádný gene, no locus\n3,-3,ok\n4,t12,ok\n",
    "repeated": CLEAN + CLEAN,
}


def read(data):
    return read_acknowledgement(data.encode() if isinstance(data, str) else data, Contents.of(SAID))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("form", SAVED)
def test_it_reads_the_same_however_it_was_saved(form, encoding):
    ack = read(SAVED[form].encode(encoding))
    assert (ack.outcomes, ack.problem) == (SAID, "")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", SAVED)
def test_cut_short_anywhere_it_says_nothing_that_the_whole_does_not(form, encoding):
    data = SAVED[form].encode(encoding)
    for length in range(len(data)):
        ack = read(data[:length])
        said = {key: outcome for key, outcome in ack.outcomes.items() if key in SAID}
        assert said.items() <= SAID.items()
        assert said == SAID or ack.problem


def test_a_key_that_is_cut_short_is_not_taken_for_another():
    assert read("status,key\nok,t2\nok,t1").outcomes == {"t2": DELIVERED}


@pytest.mark.parametrize(
    ("data", "cause", "settled"),
    [
        (" \n", "empty", ""),
        ("All fine, thanks!\n", 'headings "key" and "status"', ""),
        ("t1,ok\nt2,maybe\n", 'Line 2: The status "maybe"', "t1"),
        ("t2,maybe\nt1,ok\n", 'Line 1: The status "maybe"', "t1"),
        ("t1,ok\n,ok\n", "Line 2: The row has no key", "t1"),
        ("t1,ok\nt2,ok\nt1,failed\nt1,ok\n", 'Line 3: An earlier row gives "t1"', "t2"),
        ("t1,ok\n", "1 of the package's 4 keys", "t1"),
        ("T1,ok\nt2,ok\n-3,ok\nt12,ok\n", "not in the package", "T1 t2 -3 t12"),
        ('t1,ok\nt2,failed,"' + "x" * 200_000, "no table", ""),
        (b"x" * (LARGEST + 1), "larger than", ""),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_faulty_one_names_the_cause_and_keeps_its_sound_rows(data, cause, settled):
    ack = read(data)
    assert cause in ack.problem
    assert list(ack.outcomes) == settled.split()


def test_a_reason_loses_its_colour_codes_and_control_characters():
    ack = read_acknowledgement(b"a,rejected,\x1b[31mNo room\x1b[0m\0\n", Contents.of(["a"]))
    assert ack.outcomes["a"].reason == "No room"
