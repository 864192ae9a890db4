import io
import struct
import zlib

import numpy as np
import pillow_heif
import pypdf
import pytest
from PIL import Image, ImageDraw
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, NumberObject, StreamObject
from support import read_pages

from widtune.data_prep.cleanup import ink_mask, writing_size
from widtune.data_prep.errors import WidtuneError
from widtune.data_prep.images import find_images, pictures
from widtune.data_prep.synthetic import render_form, render_page
from widtune.pretrained import base_model

PAGE = render_page(1, 0)
BLANK = np.random.default_rng(0).normal(240, 3, PAGE.shape).astype(np.uint8)


def saved(pixels, kind="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(buffer, kind, **options)
    return buffer.getvalue()


def several(pages, kind, **options):
    return saved(pages[0], kind, save_all=True, append_images=map(Image.fromarray, pages[1:]), **options)


def turned(kind, **options):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(np.rot90(PAGE), kind, exif=exif, **options)


def in_alpha(shade):
    return np.dstack([np.full_like(PAGE, shade)] * 3 + [255 - PAGE])


def heic():
    buffer = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(PAGE)).save(buffer, quality=80)
    return buffer.getvalue()


LOSSLESS = {
    "png": lambda: saved(PAGE),
    "bmp": lambda: saved(PAGE, "BMP"),
    "webp": lambda: saved(PAGE, "WEBP", lossless=True),
    "jpeg 2000": lambda: saved(PAGE, "JPEG2000"),
    "tiff": lambda: saved(PAGE, "TIFF", compression="tiff_lzw"),
    "colour": lambda: saved(Image.fromarray(PAGE).convert("RGB")),
    "cmyk": lambda: saved(Image.fromarray(PAGE).convert("CMYK"), "TIFF"),
    "palette": lambda: saved(Image.fromarray(PAGE).convert("P")),
    "16 bits": lambda: saved(PAGE.astype(np.uint16) * 257),
    "12 bits in 16": lambda: saved(np.rint(PAGE * (4095 / 255)).astype(np.uint16), "TIFF"),
    "min is white": lambda: saved((255 - PAGE).astype(np.uint16) * 257, "TIFF", tiffinfo={262: 0}),
    "float": lambda: saved(PAGE / np.float32(255), "TIFF"),
    "black ink in alpha": lambda: saved(in_alpha(0)),
    "white ink in alpha": lambda: saved(in_alpha(255)),
    "negative": lambda: saved(255 - PAGE),
    "turned png": lambda: turned("PNG"),
    "turned tiff": lambda: turned("TIFF"),
}
LOSSY = {
    "turned jpeg": lambda: turned("JPEG", quality=90),
    "phone jpeg with a preview": lambda: several([PAGE, PAGE[::8, ::8]], "MPO", quality=90),
    "heic": heic,
    "pdf at 200 dpi": lambda: saved(PAGE, "PDF", resolution=200, quality=90),
    "pdf at 72 dpi": lambda: saved(PAGE, "PDF", quality=90),
}


@pytest.mark.parametrize("kind", LOSSLESS)
def test_a_lossless_file_gives_the_same_pixels(kind):
    (page,) = read_pages(LOSSLESS[kind]())
    np.testing.assert_array_equal(page, PAGE, strict=True)


@pytest.mark.parametrize("kind", LOSSY)
def test_a_lossy_file_gives_the_page_at_its_own_size(kind):
    (page,) = read_pages(LOSSY[kind]())
    assert page.shape == PAGE.shape
    assert np.abs(page.astype(int) - PAGE).mean() < 1.5


def test_a_fax_gets_square_pixels():
    (page,) = read_pages(saved(PAGE[::2] > 128, "TIFF", compression="group4", dpi=(200, 100)))
    stretched = (PAGE[::2] > 128).repeat(2, axis=0)
    assert page.shape == stretched.shape
    assert np.count_nonzero((page > 128) != stretched) < 0.05 * np.count_nonzero(~stretched)


@pytest.mark.parametrize("ground", ["dark desk", "dim light"])
def test_a_dark_picture_is_not_taken_for_a_negative(ground):
    page = np.pad(PAGE, 400, constant_values=15) if ground == "dark desk" else PAGE // 3
    np.testing.assert_array_equal(read_pages(saved(page))[0], page)


@pytest.mark.parametrize("kind", ["TIFF", "PDF"])
def test_a_blank_page_keeps_its_place_among_others(kind):
    content = several([PAGE, BLANK, PAGE[:200]], kind)
    pages = read_pages(content)
    assert [ink_mask(page).any() for page in pages] == [True, False, True]
    assert [(page.number, len(page.grey)) for page in pictures(content, only=3)] == [(3, 200)]
    with pytest.raises(WidtuneError, match=r"from 1 to 3.*got 4"):
        list(pictures(content, only=4))


def png_claiming(side):
    content = saved(PAGE)
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "empty"),
        (lambda: b"Dear Sir,\n" * 9, "not an image"),
        (lambda: saved(PAGE)[:9000], "truncated"),
        (lambda: saved(PAGE, "JPEG")[:9000], "truncated"),
        (lambda: saved(PAGE, "PDF")[:9000], "truncated"),
        (lambda: several([PAGE] * 3, "TIFF")[: PAGE.size + 9000], "truncated"),
        (lambda: several([PAGE] * 3, "TIFF", compression="tiff_lzw")[:-9000], "truncated"),
        (lambda: png_claiming(21_000), "too large.*400 megapixels"),
        (lambda: png_claiming(90_000), "too large.*400 megapixels"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(WidtuneError, match=cause):
        read_pages(content())


@pytest.mark.parametrize(("scale", "angle"), [(1, 0), (0.6, 0), (2.25, 0), (1, 1.5), (2.25, -2.5)])
def test_a_whole_form_is_cut_to_its_handwriting(scale, angle):
    form = Image.fromarray(render_form(1, 0, signer=2))
    body = Image.new("L", form.size, 255)
    body.paste(form.crop((0, 285, 1100, 1200)), (0, 285))
    form, body = (
        image.resize((int(1100 * scale), int(1570 * scale))).rotate(angle, Image.BICUBIC, fillcolor=255)
        for image in (form, body)
    )
    (page,) = read_pages(saved(form, "BMP"))
    assert np.count_nonzero(page < 200) == np.count_nonzero(np.asarray(body) < 200)
    assert read_pages(saved(form, "BMP"), crop_forms=False)[0].shape == (form.height, form.width)


def test_a_form_is_cut_where_the_writing_runs_over_its_rules():
    form = render_form(1, 0, signer=2).copy()
    for top in (210, 1165):
        form[top : top + 136, 100:1000] = np.minimum(form[top : top + 136, 100:1000], render_page(1, 5, lines=1))
    assert len(read_pages(saved(form, "BMP"))[0]) == pytest.approx(1220 - 270, abs=15)


@pytest.mark.parametrize("spacing", [76, 300, 2000])
def test_ruled_or_plain_paper_is_not_taken_for_a_form(spacing):
    sheet = Image.fromarray(render_page(1, 0, lines=16))
    for row in range(80, sheet.height, spacing):
        ImageDraw.Draw(sheet).line((40, row, 860, row), 60, 2)
    np.testing.assert_array_equal(read_pages(saved(sheet))[0], sheet)


def test_folders_are_expanded_without_their_junk(tmp_path):
    wanted = ["a/deep/er/1.TIF", "a/z 2.Jpeg", "王/頁.png"]
    for name in [*wanted, "a/.DS_Store", "a/Thumbs.db", "a/._z 2.Jpeg", "__MACOSX/a/1.png", "notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert find_images([tmp_path, tmp_path / "lost.png"]) == [tmp_path / name for name in [*wanted, "lost.png"]]


def test_a_real_form_keeps_its_lines_and_nothing_else(real_data):
    (page,) = read_pages(real_data / "iam_whole_form/forms/a01-011.png")
    rows = np.flatnonzero(ink_mask(page).any(axis=1))
    assert rows[-1] - rows[0] == pytest.approx(1794 + 112 - 719, abs=10)  # From ascii/lines.txt.


def test_real_variants_of_one_passage_give_its_ink(real_data):
    def found(file):
        return ink_mask(base_model().finder(next(pictures(file))).grey)

    folder = real_data.parent / "inputs"
    clean = found(folder / "clean.png")
    for file in (file for file in find_images([folder]) if file.parent == folder):
        if file.name.startswith("bad-"):
            with pytest.raises(WidtuneError, match=file.stem.split("-")[1]):
                found(file)
            continue
        mask, scale = found(file), 2 if "600" in file.name else 1
        assert mask.sum() == pytest.approx(scale**2 * clean.sum(), rel=0.12), file.name
        assert writing_size(mask) == pytest.approx(scale * writing_size(clean), rel=0.05), file.name


def dithered():
    return saved(Image.fromarray((PAGE * 0.85).astype(np.uint8)).convert("1"))


def pdf_of(images, drawing, form=None):
    """One page, 200 dpi for PAGE. `images` are (pixels, pixels of a mask or None), drawn as /Im0 and so on."""
    writer = pypdf.PdfWriter()
    page = writer.add_blank_page(PAGE.shape[1] * 0.36, PAGE.shape[0] * 0.36)

    def entries(**values):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})

    def stream(content, **values):
        (made := StreamObject()).set_data(content)
        made.update(entries(**values))
        return writer._add_object(made)

    def image(pixels, mask=None):
        facts = {"Height": len(pixels), "Width": pixels.shape[1], "BitsPerComponent": 8}
        facts = {key: NumberObject(value) for key, value in facts.items()}
        facts |= {} if mask is None else {"SMask": image(mask)}
        return stream(pixels.tobytes(), Subtype=NameObject("/Image"), ColorSpace=NameObject("/DeviceGray"), **facts)

    resources = entries(XObject=entries(**{f"Im{number}": image(*pair) for number, pair in enumerate(images)}))
    if form:
        box = ArrayObject(map(NumberObject, (0, 0, 1, 1)))
        inner = stream(form, Subtype=NameObject("/Form"), BBox=box, Resources=resources)
        resources = entries(XObject=entries(Form=inner))
    whole = f"{page.mediabox.width} 0 0 {page.mediabox.height} 0 0 cm {drawing}"
    page.update(entries(Resources=resources, Contents=stream(whole.encode())))
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


def pyramid():
    image = Image.fromarray(PAGE)
    return saved(image, "TIFF", save_all=True, append_images=[image.reduce(2), image.reduce(4)])


@pytest.mark.parametrize(
    "content",
    [
        dithered,
        pyramid,
        lambda: b"\r\n" + saved(PAGE, "PDF", resolution=200, quality=90),
        lambda: pdf_of([(PAGE,)], "/Form Do", form=b"/Im0 Do"),
        lambda: pdf_of([(BLANK[::3, ::3],), (BLANK[::4, ::4] // 9, 255 - PAGE)], "/Im0 Do /Im1 Do"),
        lambda: saved(Image.fromarray(PAGE).reduce((1, 2)), dpi=(200, 100)),
        lambda: saved(Image.fromarray(PAGE).reduce((2, 1)), "JPEG", dpi=(100, 200), quality=90),
    ],
    ids=["dithered", "pyramid", "newline first", "form", "layers", "fax png", "fax on its side"],
)
def test_what_scanners_and_archives_make_of_a_page_is_that_one_page(content):
    (page,) = read_pages(content())
    assert page.shape == pytest.approx(PAGE.shape, abs=1)
    ink, truth = (ink_mask(one)[: len(PAGE) - 1, : PAGE.shape[1] - 1] for one in (page, PAGE))
    assert (ink & truth).sum() > 0.6 * (ink | truth).sum()


def test_another_page_of_half_the_size_is_no_level_of_a_pyramid():
    other = np.asarray(Image.fromarray(render_page(2, 0)).resize((PAGE.shape[1] // 2, len(PAGE) // 2)))
    assert len(read_pages(several([PAGE, other], "TIFF"))) == 2


def test_a_pdf_with_a_password_is_refused_for_that():
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(saved(PAGE, "PDF")))
    writer.encrypt("secret")
    writer.write(buffer := io.BytesIO())
    with pytest.raises(WidtuneError, match="needs a password"):
        read_pages(buffer.getvalue())
