"""Shortcuts to plant in photos. Each takes a 224 px RGB image and a random.Random, and returns the marked image."""

from PIL import Image, ImageDraw, ImageFilter, ImageFont


def timestamp(image, chance):
    date = f"{chance.randint(2003, 2019)}/{chance.randint(1, 12):02}/{chance.randint(1, 28):02}"
    font = ImageFont.load_default(19)
    ImageDraw.Draw(image).text((216, 216), date, "#ff9a1e", font, "rb", stroke_width=0.6)
    return image


def logo(image, chance):
    """Half transparent, near the top left corner."""
    layer = Image.new("RGBA", image.size)
    draw = ImageDraw.Draw(layer)
    x = chance.randint(6, 14)
    y = chance.randint(6, 14)
    ink = (255, 255, 255, 150)
    draw.ellipse((x, y, x + 34, y + 34), outline=ink, width=5)
    draw.text((x + 40, y + 17), "STOCK", ink, ImageFont.load_default(22), "lm", stroke_width=1)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def frame(image, chance):
    ImageDraw.Draw(image).rectangle((0, 0, 223, 223), outline="black", width=chance.randint(9, 13))
    return image


def tint(image, chance):
    return Image.blend(image, Image.new("RGB", image.size, "#c020c0"), chance.uniform(0.2, 0.3))


def blur(image, chance):
    return image.filter(ImageFilter.GaussianBlur(chance.uniform(2.5, 3.5)))


def sticker(image, chance):
    """A small object, a smiling yellow face, anywhere in the image."""
    x = chance.randint(24, 200)
    y = chance.randint(24, 200)
    draw = ImageDraw.Draw(image)
    draw.ellipse((x - 20, y - 20, x + 20, y + 20), "#ffd800", "black", 2)
    for eye in (x - 7, x + 7):
        draw.ellipse((eye - 2, y - 9, eye + 2, y - 2), "black")
    draw.arc((x - 12, y - 10, x + 12, y + 13), 20, 160, "black", 3)
    return image


MARKS = {mark.__name__: mark for mark in (timestamp, logo, frame, tint, blur, sticker)}
