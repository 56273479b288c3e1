# ruff: noqa: E501  (sample files are easier to read unwrapped)
"""Detection and parsing of the exports of labelling tools.

Every sample export describes one person on frame 20 and nobody on frame 40. Some add a vehicle or
an animal, which must be excluded.
"""

import io
import json
import logging
from datetime import datetime, time

import numpy as np
import openpyxl
import pytest

from countcore.errors import InputError
from tasks.labels.alignment import Labels
from tasks.log_levels import NOTICE

# The person's box, which extends from (10%, 20%) to (20%, 40%) of the image, in several notations.
PERSON_CXCYWH = [288, 324, 192, 216]
CVAT_BOX = 'xtl="192" ytl="216" xbr="384" ybr="432"'
CVAT_HALF_SIZE_BOX = 'xtl="96" ytl="108" xbr="192" ybr="216"'
PERCENT_BOX = {"x": 10, "y": 20, "width": 10, "height": 20}


def build_cvat_images_xml(shapes_xml, size_attributes='width="1920" height="1080"'):
    """Return a CVAT image export with `shapes_xml` on frame 20 and no shape on frame 40."""
    return f"""<annotations><version>1.1</version><image id="0" name="frame_000020.PNG" {size_attributes}>{shapes_xml}</image>
        <image id="1" name="sub/frame_000040.PNG" {size_attributes}><tag label="dark"/></image></annotations>"""


def build_cvat_task_xml(task_id, source, frame_count, frame_step=1):
    return f"""<task><id>{task_id}</id><size>{frame_count}</size><start_frame>0</start_frame><frame_filter>step={frame_step}</frame_filter>
        <source>{source}</source><original_size><width>960</width><height>540</height></original_size></task>"""


def build_label_studio_task(frame_index, *results):
    return {
        "id": frame_index,
        "data": {"image": f"/data/upload/3/0a1b2c3d-f_{frame_index}.jpg"},
        "annotations": [{"result": list(results)}],
    }


def build_via_csv_row(file_name, shape, class_name):
    cells = (json.dumps(value).replace('"', '""') for value in (shape, {"class": class_name}))
    return '{},9,"{{}}",1,0,"{}","{}"\n'.format(file_name, *cells)


VIA_RECTANGLE = {"name": "rect", "x": 192, "y": 216, "width": 192, "height": 216}
VIA_IMAGES = {
    "a": {"filename": "clip_20.jpg", "regions": [{"shape_attributes": VIA_RECTANGLE, "region_attributes": {"Type": {"person": True}}}]},
    "b": {"filename": "clip_40.jpg", "regions": []},
}  # fmt: skip
COCO_DATASET = {
    "categories": [{"id": 1, "name": "car"}, {"id": 2, "name": "Person"}],
    "images": [{"id": 7, "file_name": "frame_20_jpg.rf.9f3a1c.jpg", "width": 640, "height": 640}, {"id": 8, "file_name": "frame_40.jpg"}],
    "annotations": [{"image_id": 7, "category_id": 2, "bbox": [64, 128, 64, 128]}, {"image_id": 7, "category_id": 1, "bbox": [1, 1, 9, 9]}],
}  # fmt: skip
SINGLE_FILE_EXPORTS = {
    "CVAT images at half size": build_cvat_images_xml(f'<box label="person" {CVAT_HALF_SIZE_BOX}/><box label="van" {CVAT_BOX}/>', 'width="960" height="540"'),
    "CVAT heads and bodies": build_cvat_images_xml(f'<box label="Head" {CVAT_HALF_SIZE_BOX}/><box label="body" {CVAT_BOX}/>'),
    "CVAT polygon": build_cvat_images_xml('<polygon label="person" points="192,300;250,216;384,400;200,432"/>'),
    "CVAT project": f"""<annotations><meta><project><tasks>{build_cvat_task_xml(1, "other.mp4", 50, 2)}{build_cvat_task_xml(2, "clip.mp4", 99, 20)}</tasks></project></meta>
        <track id="0" label="person" task_id="1"><box frame="20" {CVAT_BOX}/></track>
        <track id="1" label="person" task_id="2"><box frame="120" {CVAT_HALF_SIZE_BOX}/><box frame="140" outside="1" {CVAT_HALF_SIZE_BOX}/></track>
        <track id="2" label="car" task_id="2"><box frame="140" {CVAT_HALF_SIZE_BOX}/></track></annotations>""",
    "COCO": COCO_DATASET,
    "Label Studio": [
        build_label_studio_task(20, {"id": "a", "value": PERCENT_BOX}, {"id": "a", "value": {"labels": ["Person"]}}, {"id": "b", "value": PERCENT_BOX | {"rectanglelabels": ["Car"]}}),
        build_label_studio_task(40),
        build_label_studio_task(60) | {"annotations": []},
    ],
    "Label Studio, short": [
        {"annotation_id": 1, "image": "f_20.jpg", "label": [PERCENT_BOX | {"rectanglelabels": ["Person"]}]},
        {"annotation_id": 2, "image": "f_40.jpg"},
    ],
    "Label Studio's CSV": 'annotation_id,image,label\n1,f_20.jpg,"{}"\n2,f_40.jpg,'.format(json.dumps([PERCENT_BOX]).replace('"', '""')),
    "Label Studio's video, at its own rate": [{"id": 1, "data": {"video": "/data/upload/1/0a1b2c3d-renamed.mp4"}, "annotations": [{"result": [
        {"value": {"labels": ["Man"], "sequence": [PERCENT_BOX | {"frame": 49, "time": 49 / 24, "enabled": False}]}},
        {"value": {"labels": ["Car"], "sequence": [PERCENT_BOX | {"frame": 97, "time": 97 / 24, "enabled": False}]}},
    ]}]}],
    "VIA": VIA_IMAGES,
    "VIA's project": {"_via_settings": {}, "_via_img_metadata": VIA_IMAGES},
    "VIA's CSV": "filename,file_size,file_attributes,region_count,region_id,region_shape_attributes,region_attributes\n"
    + build_via_csv_row("20.jpg", VIA_RECTANGLE, "person")
    + build_via_csv_row("20.jpg", VIA_RECTANGLE, "car")
    + build_via_csv_row("40.jpg", {}, ""),
    "VIA 3": {
        "file": {"1": {"fname": "clip.mp4"}}, "view": {"1": {"fid_list": ["1"]}},
        "attribute": {"1": {"aname": "class", "options": {"0": "person", "1": "car"}}},
        "metadata": {
            option_id: {"vid": "1", "z": [seconds], "xy": [2, 192, 216, 192, 216], "av": {"1": option_id}}
            for option_id, seconds in (("0", 2), ("1", 4))
        },
    },
    "VoTT": {"assets": {
        tag: {"asset": {"name": f"clip.mp4#t={seconds}", "size": {"width": 960, "height": 540}},
              "regions": [{"tags": [tag], "boundingBox": {"left": 96, "top": 108, "width": 96, "height": 108}}]}
        for tag, seconds in (("person", 2), ("car", 4))
    }},
    "VoTT's CSV": '"image","xmin","ymin","xmax","ymax","label"\n"clip.mp4#t=2",192,216,384,432,"person"\n"clip.mp4#t=4",1,1,9,9,"car"',
    "a table with the images' size": "filename,width,height,class,xmin,ymin,xmax,ymax\nf20.jpg,960,540,person,96,108,192,216\nf40.jpg",
    "images named for their times": "image,x,y,w,h\n2026-03-02_09-00-02.jpg,192,216,192,216\n2026-03-02_09-00-04.jpg",
    "fractions": "frame,xc,yc,w,h\n20,0.15,0.3,0.1,0.2\n40",
    "per cent, by the heading": "frame;x (%);y (%);w (%);h (%)\n20;10;20;10;20\n40",
    "per cent, by the cells": "frame,x,y,w,h\n20,10%,20%,10%,20%\n40",
}  # fmt: skip
YOLO_FILES = {
    "labels/f_20.txt": "1 0.15 0.3 0.1 0.2\r\n0 0.5 0.5 0.1 0.1\r\n",
    "labels/f_40.txt": "",
}
MOT_ROWS = "21,1,192,216,192,216,1,2,1\n21,2,5,5,9,9,1,1,1\n41,2,5,5,9,9,1,1,1"
MULTI_FILE_EXPORTS = {
    "CVAT": {
        "annotations.xml": SINGLE_FILE_EXPORTS["CVAT polygon"],
        "__MACOSX/._annotations.xml": "\0",
    },
    "CVAT's MOT": {"gt/gt.txt": MOT_ROWS, "gt/labels.txt": "\ufeffcar\r\nperson\r\n"},
    "COCO": {
        "notes.json": {"info": 1},
        "annotations/a.json": COCO_DATASET,
        "annotations/copy.json": COCO_DATASET,
    },
    "YOLO": YOLO_FILES | {"classes.txt": "car\nperson", "README.txt": "Our labels"},
    "YOLO outlines, with a list": {
        "data.yaml": "names:\n  0: car\n  1: person",
        "train.txt": "images/f_20.png\nimages/f_40.png",
        "labels/train/f_20.txt": "1 0.1 0.2 0.2 0.3 0.15 0.4",
    },
    "VOC": {
        f"{frame_index}.xml": f"""<annotation><filename>{frame_index}.jpg</filename><object><name>{class_name}</name>
        <bndbox><xmin>192</xmin><ymin>216</ymin><xmax>384</xmax><ymax>432</ymax></bndbox></object></annotation>"""
        for frame_index, class_name in ((20, "person"), (40, "dog"))
    },
}


@pytest.mark.parametrize("format_name", SINGLE_FILE_EXPORTS)
def test_every_single_file_export_yields_the_same_labels(label_reader, format_name):
    assert label_reader(SINGLE_FILE_EXPORTS[format_name]) == ({20: 1, 40: 0}, [PERSON_CXCYWH])


@pytest.mark.parametrize("path", ["out.zip", "out"])
@pytest.mark.parametrize("format_name", MULTI_FILE_EXPORTS)
def test_every_zip_or_directory_export_yields_the_same_labels(label_reader, format_name, path):
    files = {f"out/{name}": content for name, content in MULTI_FILE_EXPORTS[format_name].items()}
    assert label_reader(files=files, path=path) == ({20: 1, 40: 0}, [PERSON_CXCYWH])


def test_class_names_are_read_from_a_sibling_of_the_given_path(label_reader):
    mot_labels = label_reader(files=MULTI_FILE_EXPORTS["CVAT's MOT"], path="gt/gt.txt")
    assert mot_labels.boxes_cxcywh == [PERSON_CXCYWH]
    yolo_labels = label_reader(files=MULTI_FILE_EXPORTS["YOLO"], path="labels")
    assert yolo_labels.boxes_cxcywh == [PERSON_CXCYWH]


def test_head_box_yields_a_position_without_a_size(label_reader):
    (head,) = label_reader(build_cvat_images_xml(f'<box label="head" {CVAT_BOX}/>')).boxes_cxcywh
    assert head[:2] == PERSON_CXCYWH[:2]
    assert np.isnan(head[2:]).all()


def test_label_studio_tracks_are_interpolated_between_keyframes(label_reader):
    def build_track(*keyframes):
        sequence = [
            PERCENT_BOX | {"frame": frame_index + 1, "x": x, "enabled": is_enabled}
            for frame_index, x, is_enabled in keyframes
        ]
        return {"value": {"sequence": sequence}}

    tracks = (
        build_track((0, 0, True), (40, 40, False), (80, 0, False)),
        build_track((10, 80, False), (60, 80, True)),
    )
    labels = label_reader(
        [{"id": 1, "data": {"v": "clip.mp4"}, "annotations": [{"result": tracks}]}]
    )
    assert labels.counts_by_frame == {0: 1, 10: 2, 40: 1, 60: 1, 80: 2}
    assert labels.boxes_cxcywh[1] == PERSON_CXCYWH


def test_coordinates_up_to_100_are_percentages_if_many_and_need_a_unit_if_few(label_reader):
    rows = [f"{frame_index},10,20,10,20" for frame_index in range(10)]
    assert label_reader("\n".join(["frame,x,y,w,h", *rows])).boxes_cxcywh == [PERSON_CXCYWH] * 10
    with pytest.raises(InputError, match=r"x \(%\)"):
        label_reader(f"frame,x,y,w,h\n{rows[0]}")
    assert label_reader(f"frame,x (px),y,w,h\n{rows[0]}").boxes_cxcywh == [[15, 30, 10, 20]]


def test_empty_frames_around_isolated_labelled_frames_are_unlabelled(label_reader):
    box_xml = f'<box label="person" {CVAT_BOX}/>'
    images_xml = "".join(
        f'<image name="{frame_index}.jpg">{box_xml * (frame_index % 9 == 4)}</image>'
        for frame_index in range(30)
    )
    labels = label_reader(f"<annotations>{images_xml}</annotations>")
    assert labels.counts_by_frame == {4: 1, 13: 1, 22: 1}


def test_workbook_is_parsed_like_csv(label_reader, tmp_path):
    def encode_workbook(*rows):
        """Return an .xlsx file with `rows` on its second sheet, below a title and a blank row."""
        workbook = openpyxl.Workbook()
        workbook.active.append(["Notes"])
        sheet = workbook.create_sheet()
        for row in (["Gate, March"], [], *rows):
            sheet.append(row)
        workbook.save(buffer := io.BytesIO())
        return buffer.getvalue()

    boxes_xlsx = encode_workbook(
        ["Frame", "XC", "YC", "W", "H"], [20, 288.125, 324, 192, 216], [40.0]
    )
    assert label_reader(boxes_xlsx) == ({20: 1, 40: 0}, [[288.125, *PERSON_CXCYWH[1:]]])

    day = datetime(2026, 3, 2)
    counts_xlsx = encode_workbook([None, "Date", "Time", "People"], [None, day, time(9, 0, 2), 3])
    assert label_reader(counts_xlsx).counts_by_frame == {20: 3}

    clicker_xlsx = encode_workbook(["from", "to", "in"], [time(9), time(9, 1), 4])
    (tmp_path / "clicks.xlsx").write_bytes(clicker_xlsx)
    (clicker_row,) = Labels(tmp_path / "clicks.xlsx").clicker_rows
    assert clicker_row.times == ("09:00:00", "09:01:00")
    assert clicker_row.counts_by_direction == {"in": 4}


def test_summary_of_parsed_and_excluded_labels_is_logged(label_reader, caplog):
    with caplog.at_level(NOTICE, "peoplecount"):
        label_reader(SINGLE_FILE_EXPORTS["CVAT project"])
    messages = [record.getMessage() for record in caplog.records if record.levelno > logging.INFO]
    assert messages == [
        "labels: 2 frames over 2 s (1 with nobody), 1 person (0.5 a frame), typically 216 px tall; "
        "classes left out: car (1); left out, being of other footage: other.mp4"
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            build_cvat_images_xml(f'<box label="cat" {CVAT_BOX}/><box label="thing" {CVAT_BOX}/>'),
            "there are 'cat', 'thing'",
        ),
        ("image,x,y\ndoor.jpg,500,500", "'door.jpg' has no frame number"),
        ({"images": [{"id": 1}], "annotations": []}, "invalid COCO labels: 'file_name'"),
        ({"zones": {}}, "not from COCO"),
        ('{"images": [', "broken JSON"),
        ("0 0.5 0.5 0.1 0.1", "give their directory"),
        pytest.param(
            build_cvat_images_xml(f'<box label="{"a" * 2**21}"/>'), "longer than 1 MB", id="long"
        ),
        pytest.param(build_cvat_images_xml("<a/>" * 400_001), "others at most", id="wide"),
        pytest.param("[" + "{}," * 4_000_001, "values at most", id="many"),
    ],
)
def test_invalid_export_is_rejected_with_the_reason(label_reader, content, message):
    with pytest.raises(InputError, match=message):
        label_reader(content)


def test_zip_over_the_uncompressed_size_limit_is_rejected(label_reader, monkeypatch):
    monkeypatch.setattr("tasks.labels.bundle.MAX_LABEL_BYTES", 2**20)
    with pytest.raises(InputError, match="1 MB unpacked"):
        label_reader(files={"a.xml": bytes(2**21)}, path="a.zip")
