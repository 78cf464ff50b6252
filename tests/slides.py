"""A small file that has pages and headings."""

import io

import pptx


def slides(*titles_and_texts):
    """Return a PowerPoint file with one slide for each title and text."""
    deck = pptx.Presentation()
    for title, text in titles_and_texts:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text = title
        slide.placeholders[1].text = text
    content = io.BytesIO()
    deck.save(content)
    return content.getvalue()
