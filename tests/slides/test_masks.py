import json
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from matplotlib.path import Path as Outline
from PIL import Image

from pathattn_lib.errors import InputError
from pathattn_lib.slides import outlines
from pathattn_lib.slides.masks import GLEASON_NAMES, Mask, load_mask, save_mask
from pathattn_lib.slides.slide import open_slide

LABELS = np.kron([[0, 1, 2], [3, 4, 5]], np.ones((20, 20))).astype(np.uint8)
CENTRES = [[x, y] for y in (500, 1500) for x in (500, 1500, 2500)]


@pytest.fixture
def slide(blank_slide):
    return blank_slide(3000, 2000)


@pytest.fixture
def load(tmp_path, slide):
    def load(content, name="mask.png", slide=slide, **options):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        else:
            Image.fromarray(content).save(path)
        return load_mask(path, slide, **options)

    return load


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


def feature(name, *rings, kind="annotation"):
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": rings},
        "properties": {"objectType": kind, "classification": {"name": name}},
    }


def tumour_at(mask, points=CENTRES):
    return mask.tumour().at(points).tolist()


def in_red(labels):
    return np.dstack([labels, 0 * labels, 0 * labels])


def test_a_saved_mask_keeps_its_names_rectangle_and_tumour(tmp_path, slide):
    names = {**GLEASON_NAMES, 1: "région"}
    save_mask(Mask(LABELS, (100, 0, 1500, 1000), names, ("région",)), tmp_path / "m.png")
    mask = load_mask(tmp_path / "m.png", slide)
    assert np.array_equal(mask.labels, LABELS)
    assert (mask.rect, mask.names) == ((100, 0, 1500, 1000), names)
    assert tumour_at(mask, [[850, 250], [850, 750]]) == [1, 0]
    with pytest.raises(InputError, match="overwrite=True"):
        save_mask(mask, tmp_path / "m.png")


@pytest.mark.parametrize(("name", "scale"), [("m.png", 1), ("m.png", 7), ("m.TIF", 75)])
def test_pandas_codes_at_any_scale(load, name, scale):
    mask = load(in_red(LABELS.repeat(scale, 0).repeat(scale, 1)), name)
    assert tumour_at(mask) == [0, 0, 0, 1, 1, 1]
    assert mask.select("benign", "pattern 5").at(CENTRES).tolist() == [0, 0, 1, 0, 0, 1]


@pytest.mark.parametrize("layout", [{"tile": (16, 32)}, {"rowsperstrip": 7}])
def test_tiff_tiles_strips_and_planes_land_in_place(tmp_path, slide, layout):
    planes = np.moveaxis(in_red(LABELS), 2, 0)
    tifffile.imwrite(tmp_path / "m.tif", planes, photometric="rgb", planarconfig=2, **layout)
    assert np.array_equal(load_mask(tmp_path / "m.tif", slide).labels, LABELS)


@pytest.mark.parametrize(
    "image",
    [
        LABELS == 4,
        (LABELS == 4).astype(np.uint8),
        (LABELS == 4) * np.uint8(255),
        (LABELS == 4)[..., None] * np.uint8([255, 255, 255]),
        (LABELS == 4)[..., None] * np.uint8([200, 30, 0]),
        (LABELS == 4)[..., None] * np.uint8([0, 0, 0, 128]),
        np.where((LABELS == 4)[..., None], np.uint8([9, 99, 0, 255]), np.uint8([255] * 3 + [0])),
    ],
)
def test_a_binary_image_marks_tumour(load, image):
    assert tumour_at(load(image)) == [0, 0, 0, 0, 1, 0]


@pytest.mark.parametrize(
    "image",
    [
        LABELS,
        in_red(np.minimum(LABELS, 2)),  # Radboud's benign, or Karolinska's cancer
        LABELS[..., None] * np.uint8([40, 9, 0]),
        np.where((LABELS == 4)[..., None], np.uint8([200, 0, 0]), np.uint8(255)),
    ],
)
def test_numbers_and_colours_that_could_mean_anything_are_not_guessed(load, image):
    with pytest.raises(InputError, match="tumour="):
        load(image).tumour()


def test_the_user_can_say_what_is_tumour(load):
    assert tumour_at(load(LABELS, tumour=[3, "4", 7])) == [0, 0, 0, 1, 1, 0]
    assert tumour_at(load(LABELS[..., None] * np.uint8([16, 1, 0]), tumour="#200200"))[2] == 1
    text = json.dumps([feature("Region A", square(0, 0, 999)), feature("1", square(1000, 0, 999))])
    assert tumour_at(load(text, "m.json", tumour=["region a"])) == [1, 0, 0, 0, 0, 0]
    with pytest.raises(InputError, match="'tumor'.*'tumour'"):
        load(LABELS == 4, tumour=["tumor"])


def test_a_mistyped_class_is_refused_and_an_absent_one_is_not(load):
    names = ("Focus A", "Focus B", "Stroma")
    text = json.dumps([feature(name, square(1000 * n, 0, 999)) for n, name in enumerate(names)])
    for mistyped in (["Region A"], ["Focus A", "Fcous B"], [1]):
        with pytest.raises(InputError, match="has no class.*'Focus B'"):
            load(text, "m.json", tumour=mistyped)
    assert sum(tumour_at(load(text, "m.json", tumour=["Focus A", "Focus C"]))) == 1
    assert not load(text, "m.json", tumour="none").tumour().values.any()
    assert not load(LABELS.clip(0, 2), tumour=[3, 4, 5]).tumour().values.any()
    benign = json.dumps([feature("Stroma", square(0, 0, 999))])
    assert not load(benign, "m.json", tumour=["Focus A"]).tumour().values.any()


@pytest.mark.parametrize(
    ("names", "verdict"),
    [
        ("Tumor|Gleason 3+4=7|GP4|gleason_pattern_5|G4 cribriform|Invasive carcinoma|IDC-P", 1),
        ("Non-tumor|no tumour|Benign glands|Stroma|Ignore*|HGPIN|normal", 0),
        ("Tumor bed|Tumor: Stroma|class_1|4|Positive|G8|Region*|Necrosis|suspicious tumour", None),
    ],
)
def test_class_names(names, verdict):
    for name in names.split("|"):
        mask = Mask(np.ones((1, 1), int), (0, 0, 1, 1), {1: name})
        if verdict is None:
            with pytest.raises(InputError, match="do not say"):
                mask.tumour()
        else:
            assert mask.tumour().values.item() == verdict, name


@pytest.mark.parametrize(
    ("image", "name", "cause"),
    [
        (LABELS.T.copy(), "m.png", "at any scale"),
        (LABELS, "m.jpg", "JPEG"),
        (LABELS / np.float32(10), "m.tif", "probability map"),
        (np.random.default_rng(0).integers(0, 255, (40, 60, 3), np.uint8), "m.png", "a picture"),
    ],
)
def test_images_that_are_not_this_slides_labels(load, image, name, cause):
    with pytest.raises(InputError, match=cause):
        load(image, name)


def test_holes_nested_regions_and_detections(load):
    features = [
        feature("Benign", square(1400, 400, 200)),
        feature("Tumor", square(0, 0, 2000), square(400, 400, 200)),
        feature("cell", square(450, 1450, 100), kind="detection"),
    ]
    mask = load(
        "\ufeff" + json.dumps({"type": "FeatureCollection", "features": features}), "m.json"
    )
    assert tumour_at(mask) == [0, 0, 0, 1, 1, 0]
    assert mask.tumour().values.sum() == 2000**2 - 2 * 200**2


def test_qupath_is_shifted_by_the_bounds_and_asap_is_not(load, blank_slide):
    mrxs = blank_slide(3000, 2000, bounds=(1000, 1000, 2000, 1000))
    geojson = json.dumps(feature("Tumor", square(0, 0, 999)))
    assert tumour_at(load(geojson, "m.geojson", mrxs)) == [0, 0, 0, 0, 1, 0]
    assert tumour_at(load(LABELS[:20, :40] == 0, "m.png", mrxs)) == [0, 0, 0, 0, 1, 0]
    corners = [(0, "1000,5", 1000), (2, 1999, 1999), (1, 1999, 1000), (3, 1000, 1999)]
    points = "".join(f'<Coordinate Order="{i}" X="{x}" Y="{y}"/>' for i, x, y in corners)
    xml = (
        '<ASAP_Annotations><Annotations><Annotation Type="Rectangle" PartOfGroup="tumor">'
        f"<Coordinates>{points}</Coordinates></Annotation></Annotations></ASAP_Annotations>"
    )
    assert tumour_at(load(xml, "m.xml", mrxs), [[1500, 1100], [1100, 1500], [2500, 1500]]) == [
        1,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        (json.dumps(feature("Tumor", square(40_000, 0, 99))), "m.json", "outside"),
        ('{"type": "Point", "coordinates": [1, 2]}', "m.json", "only points"),
        ("<Annotations MicronsPerPixel='0.5'/>", "m.xml", "not <ASAP_Annotations>"),
    ],
)
def test_outlines_that_are_not_this_slides_regions(load, text, name, cause):
    with pytest.raises(InputError, match=cause):
        load(text, name)


def test_annotations_past_the_limit_are_refused(load, monkeypatch):
    monkeypatch.setattr(outlines, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        load(json.dumps(feature("Tumor", square(0, 0, 99))), "m.json")


def test_real_panda_mask(real_data):
    path = real_data / "annotations/panda_biopsy_mask.tiff"
    mask = load_mask(path, open_slide(real_data / "slides/panda_biopsy.tiff"))
    full = tifffile.imread(path)[..., 0]
    points = np.random.default_rng(0).integers(0, full.shape[::-1], (5000, 2))
    assert (mask.tumour().at(points) == (full[points[:, 1], points[:, 0]] >= 3)).mean() > 0.99
    assert mask.select("pattern 4").values.mean() > mask.select("pattern 3").values.mean() > 0


def test_real_tcga_masks_are_tumour_in_every_colour(real_data, blank_slide):
    paths = list((real_data / "annotations/tcga_prad").glob("*.png"))
    assert paths
    for path in paths:
        with Image.open(path) as image:
            coloured = np.array(image.convert("RGB")).any(axis=2)
            slide = blank_slide(64 * image.width + 40, 64 * image.height - 20)
        assert np.array_equal(load_mask(path, slide).tumour().values, coloured)


@pytest.mark.parametrize(
    ("name", "size", "group"),
    [
        ("CMU-1_segmentation.xml", (46_000, 32_914), "malignant"),
        ("patient_004_node_4.xml", (94_968, 210_579), "Tumor"),
    ],
)
def test_real_asap_files(real_data, blank_slide, name, size, group):
    path = real_data / "annotations" / name
    tumour = load_mask(path, blank_slide(*size)).tumour()
    rings = [
        np.array([(float(c.get("X")), float(c.get("Y"))) for c in region.iter("Coordinate")])
        for region in ElementTree.parse(path).iterfind(f".//Annotation[@PartOfGroup='{group}']")
    ]
    assert_same_area(tumour, [[ring] for ring in rings])


@pytest.mark.parametrize(
    ("name", "side", "chosen"),
    [
        ("MultiPolygon.geojson", 30_000, "C20"),
        ("TD_01_verysmall_mIF.geojson", 1000, "class_2"),
        ("qupath05.geojson", 12_000, "I"),
        ("polygon.geojson", 10_000, "unclassified"),
    ],
)
def test_real_geojson_loads_but_does_not_say_what_is_tumour(
    real_data, blank_slide, name, side, chosen
):
    path, slide = real_data / "annotations" / name, blank_slide(side, side)
    with pytest.raises(InputError, match="do not say"):
        load_mask(path, slide).tumour()
    document = json.loads(path.read_bytes())
    geometries = [document]
    if "features" in document:
        features = document["features"]
        geometries = [f["geometry"] for f in features if f'"{chosen}"' in json.dumps(f)]
    polygons = [
        polygon
        for shape in geometries
        for polygon in (
            [shape["coordinates"]] if shape["type"] == "Polygon" else shape["coordinates"]
        )
    ]
    assert_same_area(load_mask(path, slide, tumour=[chosen]).tumour(), polygons)


def assert_same_area(heatmap, polygons):
    """Against Matplotlib's point-in-polygon test, at cell centres scattered over each polygon."""
    rng = np.random.default_rng(0)
    boxes = [(np.min(rings[0], axis=0), np.max(rings[0], axis=0)) for rings in polygons]
    points = np.concatenate([rng.uniform(*box, (1 + 3000 // len(boxes), 2)) for box in boxes])
    points = (points // heatmap.cell_px + 0.5) * heatmap.cell_px
    inside = np.zeros(len(points), bool)
    for rings in polygons:
        inside |= sum(Outline(ring).contains_points(points) for ring in rings) == 1
    assert inside.any()
    assert ((heatmap.at(points) > 0) == inside).mean() > 0.99
