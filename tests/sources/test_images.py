"""Every kind of image, by every route, against what Pillow makes of it or the pixels that were saved."""

import io
import struct
import zlib

import cv2
import numpy as np
import PIL.features
import PIL.Image
import PIL.ImageOps
import PIL.PngImagePlugin
import pytest

from foveate.datasets.sizes import upright_size
from foveate.errors import InputError
from foveate.sources.decoding import COMMON_FORMATS, decode
from foveate.sources.images import read_image
from support.compare import assert_same

KINDS = ["JPEG", "PNG", "WEBP", "TIFF", *(["AVIF"] if "avif" in PIL.features.get_supported_modules() else [])]
XMP_IN_JPEG = b"http://ns.adobe.com/xap/1.0/\0"


@pytest.fixture(scope="module")
def photo(belt):
    return PIL.Image.fromarray(belt[100:196, 200:360, ::-1])


def saved(picture, kind, **settings):
    picture.save(file := io.BytesIO(), kind, **settings)
    return file.getvalue()


def by_every_route(data, folder):
    (path := folder / "Föto [1] 写真.IMG").write_bytes(data)
    image = read_image(path)
    for other in (str(path), data, bytearray(data), memoryview(data), PIL.Image.open(io.BytesIO(data))):
        np.testing.assert_array_equal(read_image(other), image)
    with PIL.Image.open(path) as opened:
        for _ in range(2):  # the first time loads it
            np.testing.assert_array_equal(read_image(opened), image)
        if opened.format != "AVIF":
            np.testing.assert_array_equal(decode(io.BytesIO(data), "An upload", formats=COMMON_FORMATS), image)
    assert upright_size(str(path)) == image.shape[:2]
    return image


def bgr(picture):
    return np.asarray(picture.convert("RGBA"))[..., 2::-1]


@pytest.mark.parametrize(
    ("kind", "modes", "settings"),
    [
        ("JPEG", "L RGB CMYK", {}),
        ("JPEG", "L RGB", {"progressive": True}),
        ("PNG", "1 L LA P RGB RGBA", {}),
        ("WEBP", "RGB RGBA", {}),
        ("TIFF", "1 L LA P RGB RGBA CMYK", {}),
        ("TIFF", "L RGB RGBA", {"compression": "tiff_lzw"}),
        ("BMP", "1 L P RGB RGBA", {}),
    ],
)
def test_f26_each_kind_of_file_is_the_same_by_every_route(photo, tmp_path, kind, modes, settings):
    for mode in modes.split():
        picture = photo.convert(mode)
        if mode.endswith("A"):
            picture.putalpha(PIL.Image.linear_gradient("L").resize(photo.size))
        data = saved(picture, kind, **settings)
        np.testing.assert_array_equal(by_every_route(data, tmp_path), bgr(PIL.Image.open(io.BytesIO(data))), mode)


@pytest.mark.parametrize("kind", KINDS)
def test_f27_each_orientation_is_turned_upright(photo, tmp_path, kind):
    upright = np.asarray(photo)
    turned, flipped = np.rot90(upright, 2), upright[::-1]
    stored = [upright, upright[:, ::-1], turned, flipped]
    stored += [it.swapaxes(0, 1) for it in stored]
    for orientation, pixels in enumerate(stored, start=1):
        (exif := PIL.Image.Exif())[0x0112] = orientation
        image = by_every_route(saved(PIL.Image.fromarray(pixels), kind, exif=exif), tmp_path)
        assert np.abs(image[..., ::-1].astype(int) - upright).mean() < 4, orientation


def test_real_files_are_read_as_pillow_reads_them(assets):
    paths = sorted((assets / "data" / "formats").glob("*/*"))
    assert len(paths) > 60
    for path in paths:
        picture = PIL.ImageOps.exif_transpose(PIL.Image.open(path))
        expected = np.dstack([np.asarray(picture) >> 8] * 3) if picture.mode.startswith("I") else bgr(picture)
        np.testing.assert_array_equal(read_image(path), expected, path.name)


def test_what_phones_and_editors_add_does_no_harm(photo, tmp_path, caplog):
    jpeg, notes = saved(photo, "JPEG"), PIL.PngImagePlugin.PngInfo()
    notes.add_text("history", "x" * 3_000_000, zip=True)
    for data in (jpeg + b"a video \xff\xda follows", saved(photo, "MPO", save_all=True, append_images=[photo])):
        np.testing.assert_array_equal(by_every_route(data, tmp_path), read_image(jpeg))
    np.testing.assert_array_equal(read_image(saved(photo, "PNG", pnginfo=notes)), bgr(photo))
    assert not caplog.text


def test_pages_that_are_left_out_are_mentioned(photo, caplog):
    data = saved(photo, "TIFF", save_all=True, append_images=[photo.rotate(180)])
    np.testing.assert_array_equal(read_image(data), bgr(photo))
    assert "only the first" in caplog.text


@pytest.mark.parametrize(("kind", "settings"), [*((it, {}) for it in [*KINDS, "BMP"]), ("JPEG", {"progressive": True})])
def test_a_truncated_file_is_named_and_is_not_half_a_picture(photo, tmp_path, kind, settings):
    data = saved(photo, kind, **settings)
    for length in (10, len(data) // 2, len(data) - 40):
        (tmp_path / "cut").write_bytes(data[:length])
        with pytest.raises(InputError, match="cut: it is damaged"):
            read_image(tmp_path / "cut")


def test_a_thumbnails_end_is_not_taken_for_the_photos(photo):
    data = saved(photo, "JPEG", comment=saved(photo.resize((16, 16)), "JPEG"))
    with pytest.raises(InputError, match="cut short"):
        read_image(data[:-500])


@pytest.mark.parametrize(
    "pixels", [np.full((8, 8), 0.5, np.float32), np.full((8, 8), -3, np.int16), np.full((8, 8), 70_000, np.int32)]
)
def test_f26_pixels_with_no_known_range_are_refused(pixels):
    for data in (saved(PIL.Image.fromarray(pixels), "TIFF"), pixels):
        with pytest.raises(InputError, match=r"8- or 16-bit|must be uint8"):
            read_image(data)


def test_a_16_bit_tiff_in_planes_is_refused():
    data = cv2.imencode(".tif", np.full((8, 8, 3), 60_000, np.uint16))[1].tobytes()
    interleaved, planar = (struct.pack("<HHIH", 284, 3, 1, layout) for layout in (1, 2))
    with pytest.raises(InputError, match="separate planes"):
        read_image(data.replace(interleaved, planar))


def test_any_layout_of_an_array_gives_the_same_result(bundled, belt):
    plain = belt[:200, :400].copy()
    wide = np.repeat(plain, 2, axis=1)
    layouts = [belt[:200, :400], wide[:, ::2], np.asfortranarray(plain), np.flip(np.flip(plain).copy())]
    layouts += [np.dstack([plain, plain[..., 0]]), plain.transpose(2, 0, 1).copy().transpose(1, 2, 0)]
    expected = bundled(plain)
    assert len(expected)
    for layout in layouts:
        layout.flags.writeable = False
        assert_same(bundled(layout), expected)
        assert_same(next(bundled.stream([layout]))[1], expected)
        np.testing.assert_array_equal(expected.plot(layout), expected.plot(plain))


def exif_of(orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


def xmp_of(orientation):
    return f'<x:xmpmeta><rdf:Description tiff:Orientation="{orientation}"/></x:xmpmeta>'.encode()


def with_app1(jpeg, content):
    return jpeg[:2] + struct.pack(">HH", 0xFFE1, len(content) + 2) + content + jpeg[2:]


def with_chunk(png, kind, content, at_end=False):
    chunk = struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
    place = -12 if at_end else 33
    return png[:place] + chunk + png[place:]


def deep_colour_tiff(pixels, tag, xmp=b""):
    """Pillow writes no 16-bit colour. `tag` is one more entry; XMP lies at offset 14."""
    height, width, _ = pixels.shape
    body = xmp + (pixels[..., ::-1].astype("<u2") * 257).tobytes()
    tags = [(256, 3, 1, width), (257, 3, 1, height), (258, 3, 3, 8), (259, 3, 1, 1), (262, 3, 1, 2), tag]
    tags += [(273, 4, 1, 14 + len(xmp)), (277, 3, 1, 3), (278, 3, 1, height), (279, 4, 1, 2 * pixels.size)]
    directory = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *it) for it in sorted(tags)) + bytes(4)
    return struct.pack("<2sHI3H", b"II", 42, 14 + len(body), 16, 16, 16) + body + directory


def as_shown(stored, orientation):
    """From EXIF's own table, which names the sides that the first row and the first column belong at."""
    shown = stored.swapaxes(0, 1) if orientation > 4 else stored
    return shown[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "CMYK"])
def test_a_tiff_is_turned_once(photo, tmp_path, mode, compression):
    picture = photo.convert(mode)
    for orientation in range(1, 9):
        for tags in ({274: orientation}, {700: xmp_of(orientation)}):
            data = saved(picture, "TIFF", compression=compression, tiffinfo=tags)
            np.testing.assert_array_equal(by_every_route(data, tmp_path), as_shown(bgr(picture), orientation))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_of_16_bit_colour_is_turned_once(photo, tmp_path, orientation):
    xmp = xmp_of(orientation)
    tagged = deep_colour_tiff(bgr(photo), (274, 3, 1, orientation))
    for data in (tagged, deep_colour_tiff(bgr(photo), (700, 1, len(xmp), 14), xmp)):
        np.testing.assert_array_equal(by_every_route(data, tmp_path), as_shown(bgr(photo), orientation))


def test_an_orientation_that_is_only_in_xmp_is_ignored_as_in_training(photo, tmp_path):
    files = [
        with_app1(saved(photo, "JPEG"), XMP_IN_JPEG + xmp_of(6)),
        with_app1(saved(photo, "JPEG", progressive=True), XMP_IN_JPEG + xmp_of(3)),
        with_chunk(saved(photo, "PNG"), b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + xmp_of(6)),
        saved(photo, "WEBP", lossless=True, xmp=xmp_of(8)),
    ]
    for data in files:
        in_training = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
        np.testing.assert_array_equal(by_every_route(data, tmp_path), in_training)
    cmyk = with_app1(saved(photo.convert("CMYK"), "JPEG"), XMP_IN_JPEG + xmp_of(6))
    assert by_every_route(cmyk, tmp_path).shape[:2] == (photo.height, photo.width)


def test_exif_is_found_wherever_it_lies_and_wins_over_xmp(photo, tmp_path):
    jpeg = saved(photo, "JPEG")
    png = saved(photo, "PNG")
    text = f"Raw profile type exif\0\nexif\n{len(exif_of(6)):8}\n{exif_of(6).hex()}\n".encode()
    files = [
        (jpeg, with_app1(with_app1(jpeg, exif_of(6)), XMP_IN_JPEG + xmp_of(3))),
        (png, with_chunk(png, b"eXIf", exif_of(6)[6:], at_end=True)),
        (png, with_chunk(png, b"tEXt", text)),
        (png, with_chunk(png, b"tEXt", text, at_end=True)),
    ]
    for plain, data in files:
        np.testing.assert_array_equal(by_every_route(data, tmp_path), as_shown(read_image(plain), 6))


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("exif", [b"Exif\0\0nonsense", exif_of(6)[:16], exif_of(0), exif_of(9)])
def test_damaged_exif_leaves_a_picture_as_it_is_stored(photo, tmp_path, exif):
    jpeg = saved(photo, "JPEG")
    np.testing.assert_array_equal(by_every_route(with_app1(jpeg, exif), tmp_path), read_image(jpeg))
