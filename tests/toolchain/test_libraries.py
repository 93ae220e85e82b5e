from rocm_ep._toolchain import libraries


def install(path, content=b"library"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_identity_follows_the_build_and_not_the_place(tmp_path):
    library = install(tmp_path / "libhiprtc.so.6", b"build one")
    copy = install(tmp_path / "elsewhere/libhiprtc.so.6", b"build one")
    assert libraries.identify(copy) == libraries.identify(library)
    copy.write_bytes(b"build two")
    assert libraries.identify(copy) != libraries.identify(library)
