package tiering

// sizes are the limits in bytes. Each comment gives the value by default.
type sizes struct {
	inline      int64 // 512 KiB: the largest segment that travels in an entry
	uncommitted int64 // 128 MiB: produced to this frontend and not yet answered
	hot         int64 // 64 MiB: of memory, for whole fresh segments
	cold        int64 // 160 MiB: of memory, for ranges read from the bucket
	request     int64 // 4 MiB: the largest ranged read
	gap         int64 // 128 KiB: read for nothing to save a request

	archive      int64 // 32 MiB: an archive
	window       int64 // 256 MiB: the fresh segments of one merge
	inlineWindow int64 // 16 MiB: unmerged inline bytes that start a merge
	smallRun     int64 // 128 KiB: a run shorter than this is merged again
	longExtent   int64 // 512 KiB: extents this long are not worth rewriting
	keys         int64 // 192 MiB: of memory, for the keys of one compaction
	unmerged     int64 // 3 GiB: the debt at which produce waits for merge
	archiving    int64 // 96 MiB: of memory, for the archives that a merge is writing
}

func sizesFor(segment int64) sizes {
	return sizes{
		inline: min(segment/32, 512<<10), uncommitted: 8 * segment, hot: 4 * segment, cold: 10 * segment,
		request: segment / 4, gap: segment / 128,
		archive: 2 * segment, window: 16 * segment, inlineWindow: segment,
		smallRun: segment / 128, longExtent: segment / 32, keys: 12 * segment, unmerged: 192 * segment,
		archiving: 6 * segment,
	}
}

// nearby gives the sizes for a bucket on a local disk, which it takes fewer bytes
// in flight to keep busy.
func (s sizes) nearby() sizes {
	s.uncommitted, s.cold, s.archiving = s.uncommitted/4, s.cold/4, s.archive
	return s
}
