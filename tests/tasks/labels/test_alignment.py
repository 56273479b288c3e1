# ruff: noqa: E501  (sample files are easier to read unwrapped)
"""Parsing of label tables and tracks, and their validation against a recording."""

import numpy as np
import pandas as pd
import pytest

from countcore.errors import InputError
from tasks.labels.alignment import Labels
from tasks.labels.label import MAX_LABEL_BYTES
from tests.support.inputs.label_recording import RECORDING_START_US

BOX_LABELS_BY_FORMAT = {
    "CVML": """<?xml version="1.0"?><dataset><frame number="0"><objectlist>
        <object id="1"><box h="100" w="41" xc="120.5" yc="250"/></object></objectlist></frame>
        <frame number="1"><objectlist><object><box h="80" w="30" xc="1215" yc="240"/></object></objectlist></frame></dataset>""",
    "MOT15": "1,1,100,200,41,100,1,-4.1,7.3,0\n2,2,1200,200,30,80,0,-1,-1,-1",
    "MOT15, last column empty": "1;1;1,0E+02;200;41;100;1;-4,1;7,3;\n2;2;1200;200;30;80;1;5,5;2;",
    "MOT16": "1,1,100,200,41,100,1,1,0.8\n2,2,1200,200,30,80,1,1,1\n2,3,5,5,9,9,1,3,1\n2,4,5,5,9,9,0,7,1",
    "CVAT video": """<annotations><meta><task><name>x</name></task></meta><track id="0" label="Person">
        <box frame="0" outside="0" xtl="100" ytl="200" xbr="141" ybr="300"/>
        <box frame="1" outside="0" xtl="1200" ytl="200" xbr="1230" ybr="280"/>
        <box frame="2" outside="1" xtl="1200" ytl="200" xbr="1230" ybr="280"/></track>
        <track id="1" label="car"><box frame="0" outside="0" xtl="1" ytl="2" xbr="9" ybr="9"/></track></annotations>""",
    "CVAT images": """<annotations><image id="0"><box label="person" xtl="100" ytl="200" xbr="141" ybr="300"/></image>
        <image id="1"><box label="person" xtl="1200" ytl="200" xbr="1230" ybr="280"/></image></annotations>""",
    "top left": "frame,x,y,w,h\n0,100,200,41,100\n1,1200,200,30,80",
    "corners": "Frame No.\txmin\tymin\txmax\tymax\tnote\n0\t100\t200\t141\t300\tok\n1\t1200\t200\t1230\t280",
    "German spreadsheet": "\ufeffZählung, März;;\r\n\r\nHEIGHT;Width;XC;YC;Frame\r\n100;41;120,5;250;0\r\n;;;;\r\n80;30;1.215;240;1\r\n",
    "quoted": 'frame, xc, yc, width, height\n"0","120.5","250","41","100"\n"1.0","1,215","240","30","80"\nTotal,2',
}


@pytest.mark.parametrize("format_name", BOX_LABELS_BY_FORMAT)
def test_every_format_yields_the_same_boxes(label_reader, format_name):
    labels = label_reader(BOX_LABELS_BY_FORMAT[format_name])
    assert labels == ({0: 1, 1: 1}, [[120.5, 250, 41, 100], [1215, 240, 30, 80]])


@pytest.mark.parametrize(
    "text",
    [
        "frame,count\n5,3\n1500,0\n7,",
        "People;Frame\n3;5\n0;1.500",
        "seconds,count\n0.5,3\n150,0",
        "Time (s);Count\n0,5;3\n150;0",
        "time,count\n00:00.5,3\n0:02:30,0",
        "time,count\n2026-03-02T08:00:00.5Z,3\n2026-03-02 09:02:30,0",
        "date;time;count\n02.03.2026;09:00:00,5;3\n02.03.2026;09:02:30;0",
        "timestamp,count\n3/2/2026 9:00:00.5 AM,3\n2 March 2026 09:02:30,0",
        f"timestamp,count\n{RECORDING_START_US / 1e6 + 0.5},3\n{RECORDING_START_US / 1e6 + 150},0",
    ],
)
def test_counts_align_by_frame_or_time_and_unlabelled_frames_are_omitted(label_reader, text):
    assert label_reader(text) == ({5: 3, 1500: 0}, [])


def test_parquet_is_parsed_like_csv(label_reader):
    timestamps_us = [RECORDING_START_US + 500_000, RECORDING_START_US + 150 * 10**6]
    times = pd.to_datetime(timestamps_us, unit="us", utc=True)
    parquet_bytes = pd.DataFrame({"Time": times, "count": [3, 0]}).to_parquet()
    assert label_reader(parquet_bytes) == ({5: 3, 1500: 0}, [])


def test_row_without_coordinates_labels_an_empty_frame(label_reader):
    assert label_reader("frame,x,y\n3,10,20\n3,30,40\n9,,").counts_by_frame == {3: 2, 9: 0}


def test_frames_missing_from_tracks_are_empty_unless_the_tracks_are_sparse(label_reader):
    def read_mot_counts(mot_frames):
        text = "\n".join(f"{frame},1,100,200,41,100,1,1,1" for frame in mot_frames)
        return label_reader(text).counts_by_frame

    assert read_mot_counts([1, 2, 3, 5]) == {0: 1, 1: 1, 2: 1, 3: 0, 4: 1}
    assert read_mot_counts([1, 11, 21]) == {0: 1, 10: 1, 20: 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("frame,count\n1,2\n2000,3", "row 3: frame 2000 is outside clip.mp4"),
        ("seconds,count\n201,3", "row 2: 201 s is outside"),
        ("time,count\n2026-03-03 09:00,3", "row 2: there is no footage at that time"),
        ("frame,x,y\n1,2500,3", "row 2: .* outside the 1920x1080 image"),
        ("frame,x,y,w,h\n1,500,5,0,9", "row 2: a box's width and height must be positive, got 0x9"),
        ("frame,x,y\n1,5,", "row 2: it has no y"),
        ("frame,x,y\n1,5,5,6,2", "row 2: .* more cells"),
        ("frame;x;y\n1;1,215;3", "row 2: '1,215' is ambiguous"),
        ("frame,count\n1,many", "row 2: 'many' is not a number"),
        ("frame,count\n1,-2", "row 2: a count cannot be negative"),
        ("frame,count\n1,2\n1,3", "row 3: row 2 gives the same frame another count"),
        ("frame,count,people\n1,2,3", "row 1: 'count' and 'people' both"),
        ("frame,count,source\n1,2,other.mp4", "row 2: 'other.mp4' is not among"),
        ("0,1,100,200,41,100,1,1,1", "row 1: MOTChallenge frames count from 1"),
        ("1,1,100,200,n/a,100,1,1,1\n2,1,100,200,41,100,1,1,1", "row 1: 'n/a' is not a number"),
        ("a,b\n1,2", "no header"),
        pytest.param("," * 130_000, "not a table", id="wide"),
        ("frame,count\n", "no labels"),
        ("frame,count\n1,2".encode("utf-16"), "UTF-8"),
        (b"PK\3\4...", "workbook"),
        ("<dataset>\n<frame></frame></dataset>", "row 2: <frame> lacks 'number'"),
        ("<dataset><frame", "broken XML"),
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "secret.txt">]><a>&b;</a>', "entities"),
    ],
)
def test_invalid_labels_are_rejected_with_row_and_reason(label_reader, content, message):
    with pytest.raises(InputError, match=message):
        label_reader(content)


def test_file_over_the_size_limit_is_rejected(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_LABEL_BYTES + 1)
    with pytest.raises(InputError, match="MB at most"):
        Labels(tmp_path / "huge.csv")


def test_pets_labels_agree_between_cvml_and_mot(footage):
    def read_box_rows(file_name):
        """Return the file's boxes as sorted (frame index, centre x, centre y, width, height)."""
        labels = Labels(footage / "pets" / file_name).rows
        return sorted((label.frame_reference, *label.box) for label in labels if label.box)

    cvml_rows = read_box_rows("12-34.xml")
    mot_rows = read_box_rows("12-34-mot-gt.txt")
    cvml_counts = np.bincount([row[0] for row in cvml_rows])
    mot_counts = np.bincount([row[0] for row in mot_rows])
    assert cvml_counts.tolist() == mot_counts.tolist()
    assert np.mean(cvml_rows, 0) == pytest.approx(np.mean(mot_rows, 0), abs=1.1)
