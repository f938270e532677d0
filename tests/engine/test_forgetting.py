from minutebook_engine.scheduling.pages import PagePool


def test_a_forgotten_owners_pages_cannot_be_found_and_are_the_first_to_be_reused():
    pool = PagePool(8)
    idle, held, others = pool.take(), pool.take(), pool.take()
    for page, key, owner in ((idle, b"idle", "ada"), (held, b"held", "ada"), (others, b"others", "bob")):
        pool.publish(page, key, owner)
    pool.release([idle, others])

    pool.forget({"ada"})
    pool.release([held])

    assert (pool.find([b"idle"]), pool.find([b"held"]), pool.find([b"others"])) == ([], [], [others])
    assert (pool.available, {pool.take(), pool.take()}) == (8, {idle, held})
