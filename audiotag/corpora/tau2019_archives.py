"""Where the three sets of TAU Urban Acoustic Scenes 2019 are published."""

from audiotag.corpora.download import Archive

ZENODO_RECORDS = {"development": 2589280, "leaderboard": 2672993, "evaluation": 3063822}
# Each archive's part of the name, size and MD5.
PARTS = {
    "development": [
        ("doc", 11_299, "1f6879544e80da70099a191613e7e51f"),
        ("meta", 156_863, "09782f2097e4735687af73c44919329c"),
        ("audio.1", 1_657_550_587, "aca4ebfd9ed03d5f747d6ba8c24bc728"),
        ("audio.2", 1_666_219_450, "c4f170408ce77c8c70c532bf268d7be0"),
        ("audio.3", 1_817_901_591, "c7214a07211f10f3250290d05e72c37e"),
        ("audio.4", 1_821_710_642, "a6a62110f6699cf4432072acb1dffda6"),
        ("audio.5", 1_803_118_466, "091a0b6d3c84b8e60e46940aa7d4a8a0"),
        ("audio.6", 1_789_566_029, "114f4ca13e074391b98a1cfd8140de65"),
        ("audio.7", 1_747_953_866, "5951dd2968f7a514e2afbe279c4f060d"),
        ("audio.8", 1_728_724_513, "b0b63dc95b327e1509857c8d8a663cc3"),
        ("audio.9", 1_667_106_209, "3c32a693a6b111ffb957be3c1dd22e9b"),
        ("audio.10", 1_632_636_175, "0ffbf60006da520cc761fb74c878b98b"),
        ("audio.11", 1_671_793_546, "599055d93b4c11057c29be2df54538d4"),
        ("audio.12", 1_672_592_150, "98b8d162ff3665695c4c910e6c372cc8"),
        ("audio.13", 1_673_481_614, "a356c08b1a5a21d433eba37ef87587f4"),
        ("audio.14", 1_666_137_450, "f8969771e7faf7dd471d1cf78b0cf011"),
        ("audio.15", 1_675_127_004, "4758c4b0fb7484faa632266e78850820"),
        ("audio.16", 1_648_240_966, "a18acad9ede8ea76574216feb887f0bc"),
        ("audio.17", 1_698_414_214, "1af7703484632f340da5c33662dc9632"),
        ("audio.18", 1_731_093_704, "b67402bf3e08f4da394a7c18756c0fd2"),
        ("audio.19", 1_745_153_640, "035db315f19106eb848b6f9b32bcc47c"),
        ("audio.20", 1_774_038_704, "9cb28c74911bf8a3eadcf53f50a5b5d6"),
        ("audio.21", 1_333_808_800, "0e44ed85c88ec036a9725b4dd1dfaea0"),
    ],
    "leaderboard": [
        ("doc", 7_610, "826ede1a356e40ed6c80d873a0e10a70"),
        ("meta", 2_943, "fa3451868a2adf9d8a91882604a2d9b5"),
        ("audio.1", 1_720_302_369, "a5daa0df61c6fbc65b1e70f98d728ea3"),
        ("audio.2", 1_256_474_601, "c57c37a7ab6a32233583e39ec8cfafd5"),
    ],
    "evaluation": [
        ("doc", 7_714, "2fd4dc78299fc0d05212ca43dd89d922"),
        ("meta", 17_611, "0b42d3c337b29d2efe50edd1e9496d7e"),
        ("audio.1", 1_718_932_778, "3dfc50f8dc46f4a83a2e9cf2083d1c2a"),
        ("audio.2", 1_720_407_092, "cc3d2a4b8e98ce0122317e401d0c6b7d"),
        ("audio.3", 1_729_024_580, "a4815bdfd889a59f71c586cc834fc5e8"),
        ("audio.4", 1_722_331_995, "d85f72ef7ae8a60b297da9e5bf478356"),
        ("audio.5", 1_721_621_397, "73c84daf879db5cc4811808794e373de"),
        ("audio.6", 1_727_147_531, "39d3cda72353ee9da88b78164350ff9f"),
        ("audio.7", 1_717_588_287, "bd6fbf0d9324d1faa72968c162b574d7"),
        ("audio.8", 1_718_370_134, "d7b4b62156f458865e2bd063b3da39e8"),
        ("audio.9", 1_719_960_073, "7dbc037eca8d1234de8cd677853f72e4"),
        ("audio.10", 1_716_083_192, "9a0b1e0d2647f6241d7b7c0649855cc7"),
        ("audio.11", 643_469_805, "c2ae0b8d9270d964f8c1d8b5298fea72"),
    ],
}


def folder_name(dataset: str) -> str:
    return f"TAU-urban-acoustic-scenes-2019-{dataset}"


def archives_of(dataset: str) -> list[Archive]:
    base = f"https://zenodo.org/record/{ZENODO_RECORDS[dataset]}/files/{folder_name(dataset)}"
    return [Archive(f"{base}.{part}.zip", size, md5) for part, size, md5 in PARTS[dataset]]
