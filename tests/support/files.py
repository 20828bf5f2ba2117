"""Files to attach, and the blocks in which clients send them."""

import base64
import struct
import zlib

SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'
PDF = b"%PDF-1.7\n\xe2\xe3 an invoice"


def png(width=64, height=48):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\x50\x60\xd0" * width) * height)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


def encoded(content):
    return base64.b64encode(content).decode()


def block(content, media_type="image/png", name="chart.png"):
    kind = "image" if media_type.startswith("image") else "file"
    return {"type": kind, "base64": encoded(content), "mime_type": media_type, "filename": name}


def message(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}
