package cli

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// move is an offset that a partition's start, or a group's place in it, is to take.
type move struct {
	partition
	to int64
}

// movesTo moves partitions of some topics to one position.
func (s *session) movesTo(at position, topics []string, numbers []int32) ([]move, error) {
	partitions, err := s.partitions(s.ctx, topics, numbers, false)
	if err != nil {
		return nil, err
	}
	offsets, err := s.locate(s.ctx, partitions, at)
	moves := make([]move, len(offsets))
	for i, offset := range offsets {
		moves[i] = move{partitions[i], offset}
	}
	return moves, err
}

// movesInFile is movesOf for the offsets in a file.
func (s *session) movesInFile(path string, topics []string) ([]move, error) {
	offsets, err := readOffsets(path)
	if err != nil {
		return nil, err
	}
	return s.movesOf(offsets, path, topics)
}

// movesOf moves partitions to the offsets that a source has for them: those of
// some topics, or of all if none is named.
func (s *session) movesOf(offsets map[partitionID]int64, source string, topics []string) (moves []move, err error) {
	listed := topicsOf(offsets)
	for _, topic := range topics {
		if !slices.Contains(listed, topic) {
			return nil, fmt.Errorf("%s has no offsets for topic %q", source, topic)
		}
	}
	if len(topics) == 0 {
		topics = listed
	}
	partitions, err := s.partitions(s.ctx, distinct(topics), nil, false)
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for _, p := range partitions {
		counts[p.topic]++
		if offset, wanted := offsets[p.partitionID]; wanted {
			moves = append(moves, move{p, offset})
		}
	}
	for _, p := range sortedIDs(offsets) {
		if count, wanted := counts[p.topic]; wanted && int(p.number) >= count {
			return nil, noPartition(p.topic, p.number, count)
		}
	}
	return moves, nil
}

// readOffsets reads a file of lines "TOPIC PARTITION OFFSET", with blank lines and # comments.
func readOffsets(path string) (map[partitionID]int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	offsets := map[partitionID]int64{}
	lines := bufio.NewScanner(file)
	for n := 1; lines.Scan(); n++ {
		line, _, _ := strings.Cut(strings.TrimPrefix(lines.Text(), byteOrderMark), "#")
		fields := strings.Fields(strings.ReplaceAll(line, ",", " "))
		if len(fields) == 0 {
			continue
		}
		p, offset, ok := parseOffsetFields(fields)
		if !ok {
			return nil, fmt.Errorf("%s, line %d: want TOPIC PARTITION OFFSET, got %.80q", path, n, line)
		}
		if earlier, repeated := offsets[p]; repeated && earlier != offset {
			return nil, fmt.Errorf("%s, line %d: %v was already given offset %d", path, n, p, earlier)
		}
		offsets[p] = offset
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if len(offsets) == 0 {
		return nil, fmt.Errorf("%s has no offsets; want lines of TOPIC PARTITION OFFSET", path)
	}
	return offsets, nil
}

func parseOffsetFields(fields []string) (p partitionID, offset int64, ok bool) {
	if len(fields) != 3 {
		return p, 0, false
	}
	number, numberErr := strconv.ParseUint(fields[1], 10, 31)
	at, offsetErr := strconv.ParseUint(fields[2], 10, 63)
	return partitionID{fields[0], int32(number)}, int64(at), numberErr == nil && offsetErr == nil
}
