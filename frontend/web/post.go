package web

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"varve/frontend/broker"
	"varve/frontend/service"
	"varve/protocol/api"
)

// post publishes a request's body as one record's value.
func (q *request) post(w http.ResponseWriter, r *http.Request) {
	record, null, err := parseRecord(r.URL.RawQuery)
	if err == nil {
		err = q.awaitProduce(r)
	}
	if err == nil {
		record.Value, err = readValue(w, r, null)
	}
	if err != nil {
		q.fail(w, r, err)
		return
	}
	publish := &api.PublishRequest{Topic: r.PathValue("topic"), Records: []*api.NewRecord{record}}
	answer := q.answer(r.Context(), &api.Call{Request: &api.Call_Publish{Publish: publish}})
	if answer.GetStatus() != api.Status_STATUS_OK {
		replyFailure(w, answer)
		return
	}
	receipt := answer.GetPublish().GetReceipts()[0]
	replyAs(w, "application/json", http.StatusOK, fmt.Sprintf(`{"partition":%d,"offset":%d}`, receipt.GetPartition(), receipt.GetOffset()))
}

// awaitProduce leaves the body unread while the caller is over its quota.
func (q *request) awaitProduce(r *http.Request) error {
	size := int(min(max(r.ContentLength, 0), api.MaxCallBytes))
	return service.Unavailable(q.client.AwaitProduce(q.wait, size, broker.QuotaPatience))
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", service.ErrInvalid, fmt.Sprintf(format, args...))
}

// parseQuery refuses what it does not know, so that a slip changes no record.
// Only the last of the names may repeat.
func parseQuery(raw string, names ...string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, invalid("the query: %s", err)
	}
	for name, values := range query {
		if i := slices.Index(names, name); i < 0 {
			return nil, invalid("unknown parameter %.60q; there are %s", name, strings.Join(names, ", "))
		} else if len(values) > 1 && i < len(names)-1 {
			return nil, invalid("%s is given %d times", name, len(values))
		}
	}
	return query, nil
}

// parseNumber reads a number that is not negative and fits a signed one of so many bits.
func parseNumber(name, text string, bits int) (int64, error) {
	n, err := strconv.ParseUint(text, 10, bits-1)
	if err != nil {
		return 0, invalid("%s is %.60q; want a number from 0 to %d", name, text, uint64(1)<<(bits-1)-1)
	}
	return int64(n), nil
}

func parseRecord(rawQuery string) (record *api.NewRecord, null bool, err error) {
	query, err := parseQuery(rawQuery, "key", "partition", "timestamp_ms", "tombstone", "header")
	if err != nil {
		return nil, false, err
	}
	record = new(api.NewRecord)
	if query.Has("key") {
		record.Key = []byte(query.Get("key"))
	}
	if query.Has("partition") {
		n, err := parseNumber("partition", query.Get("partition"), 32)
		if err != nil {
			return nil, false, err
		}
		record.Partition = new(int32(n))
	}
	if query.Has("timestamp_ms") {
		if record.TimestampMs, err = parseNumber("timestamp_ms", query.Get("timestamp_ms"), 64); err != nil {
			return nil, false, err
		}
	}
	if null = query.Has("tombstone"); query.Get("tombstone") != "" {
		if null, err = strconv.ParseBool(query.Get("tombstone")); err != nil {
			return nil, false, invalid("tombstone is %.60q; want true or false", query.Get("tombstone"))
		}
	}
	for _, header := range query["header"] {
		key, value, found := strings.Cut(header, ":")
		if !found {
			return nil, false, invalid("header is %.60q; want name:value", header)
		}
		record.Headers = append(record.Headers, &api.Header{Key: key, Value: []byte(value)})
	}
	return record, null, nil
}

func readValue(w http.ResponseWriter, r *http.Request, null bool) (value []byte, err error) {
	body := r.Body
	switch encoding := r.Header.Get("Content-Encoding"); strings.ToLower(encoding) {
	case "", "identity":
	case "gzip":
		body, err = gzip.NewReader(body)
	default:
		return nil, invalid("Content-Encoding is %.60q; want gzip or none", encoding)
	}
	if err == nil {
		value, err = io.ReadAll(http.MaxBytesReader(w, body, api.MaxCallBytes))
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, fmt.Errorf("%w: a body has at most %d bytes", service.ErrTooLarge, api.MaxCallBytes)
	case errors.Is(err, errNoMemory):
		return nil, service.Unavailable(errNoMemory.Unwrap())
	case err != nil:
		return nil, fmt.Errorf("%w: reading the body: %w", api.ErrMalformed, err)
	case null && len(value) > 0:
		return nil, invalid("a tombstone has no body")
	case null:
		return nil, nil
	}
	return value, nil
}
