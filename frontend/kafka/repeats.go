package kafka

import "fmt"

var errNamedTwice = fmt.Errorf("%w: the topic is named twice", errRequest)

// withoutRepeats keeps the first mention of each key, and says which keys had
// more. Kafka refuses a change that is asked for twice, and answers it once.
func withoutRepeats[T any, K comparable](items []T, key func(T) K) (first []T, repeated map[K]bool) {
	repeated = make(map[K]bool, len(items))
	for _, item := range items {
		_, seen := repeated[key(item)]
		if repeated[key(item)] = seen; !seen {
			first = append(first, item)
		}
	}
	return first, repeated
}
