"""Write the bundled font: the GB 2312 characters of Noto Sans CJK SC Regular.

python data/make_chinese_font.py /usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc
"""

import sys
from pathlib import Path

from fontTools.subset import Options, Subsetter
from fontTools.ttLib import TTCollection

FAMILY = "anchorviz Sans SC"
OUTPUT = Path(__file__).parents[1] / "anchorviz/locale/zh/anchorvizSansSC.otf"

fonts = TTCollection(sys.argv[1], recalcTimestamp=False).fonts
(font,) = (font for font in fonts if font["name"].getDebugName(1) == "Noto Sans CJK SC")
codes = (bytes([row, cell]) for row in range(0xA1, 0xF8) for cell in range(0xA1, 0xFF))
subsetter = Subsetter(Options(hinting=False, layout_features=[], name_IDs=["*"]))
subsetter.populate(text="".join(code.decode("gb2312", "ignore") for code in codes))
subsetter.subset(font)
# Its own name, so that it never replaces the complete font where that is installed.
postscript_name = font["CFF "].cff.fontNames[0] = OUTPUT.stem
for name_id, name in {1: FAMILY, 3: postscript_name, 4: FAMILY, 6: postscript_name}.items():
    font["name"].setName(name, name_id, 3, 1, 0x409)
font.save(OUTPUT)
