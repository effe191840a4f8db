package service

import (
	"errors"
	"fmt"
	"strings"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/api"
	"varve/protocol/batch"
	"varve/storage/journal"
)

// Refusals that do not come from the broker. Listeners wrap them for their own.
var (
	ErrInvalid   = errors.New("invalid argument")
	ErrTooLarge  = errors.New("too large")
	ErrForbidden = errors.New("forbidden")

	errUnsupported    = errors.New("the Call holds no request that this server knows")
	errUnavailable    = errors.New("the frontend cannot serve now; try again")
	errUnknownOutcome = errors.New("the write may or may not have been done")
)

type translation struct {
	cause  error
	status api.Status
}

// The first cause that an error wraps decides.
var statuses = []translation{
	{api.ErrMalformed, api.Status_STATUS_MALFORMED},
	{api.ErrTooManyParts, api.Status_STATUS_TOO_LARGE},
	{ErrInvalid, api.Status_STATUS_INVALID_ARGUMENT},
	{ErrTooLarge, api.Status_STATUS_TOO_LARGE},
	{ErrForbidden, api.Status_STATUS_FORBIDDEN},
	{broker.ErrForbidden, api.Status_STATUS_FORBIDDEN},
	{errUnsupported, api.Status_STATUS_UNSUPPORTED},
	{broker.ErrUnauthenticated, api.Status_STATUS_UNAUTHENTICATED},
	{broker.ErrReadOnly, api.Status_STATUS_READ_ONLY},
	{index.ErrUnknownTopic, api.Status_STATUS_UNKNOWN_TOPIC},
	{index.ErrUnknownPartition, api.Status_STATUS_UNKNOWN_PARTITION},
	{index.ErrOffsetOutOfRange, api.Status_STATUS_OFFSET_OUT_OF_RANGE},
	{index.ErrTopicExists, api.Status_STATUS_TOPIC_EXISTS},
	{index.ErrTooManyPartitions, api.Status_STATUS_LIMIT_REACHED},
	{index.ErrTooManyGroups, api.Status_STATUS_LIMIT_REACHED},
	{index.ErrTooManyOffsets, api.Status_STATUS_LIMIT_REACHED},
	{index.ErrInvalidSetting, api.Status_STATUS_INVALID_ARGUMENT},
	{index.ErrSettingTooLong, api.Status_STATUS_INVALID_ARGUMENT},
	{index.ErrMalformed, api.Status_STATUS_INVALID_ARGUMENT},
	{index.ErrUnknownMember, api.Status_STATUS_GROUP_IN_USE},
	{index.ErrRebalancing, api.Status_STATUS_GROUP_IN_USE},
	{index.ErrOvertaken, api.Status_STATUS_UNAVAILABLE},
	{broker.ErrInvalidTopicName, api.Status_STATUS_INVALID_TOPIC},
	{broker.ErrInvalidPartitions, api.Status_STATUS_INVALID_ARGUMENT},
	{broker.ErrInvalidGroupName, api.Status_STATUS_INVALID_ARGUMENT},
	{broker.ErrRepeatedPartition, api.Status_STATUS_INVALID_ARGUMENT},
	{broker.ErrOnlyCompacted, api.Status_STATUS_AGAINST_POLICY},
	{broker.ErrStillLoading, api.Status_STATUS_UNAVAILABLE},
	{batch.ErrTooLarge, api.Status_STATUS_TOO_LARGE},
	{journal.ErrTooLarge, api.Status_STATUS_TOO_LARGE},
	{batch.ErrInvalid, api.Status_STATUS_INVALID_RECORD},
	{batch.ErrTimestamp, api.Status_STATUS_INVALID_RECORD},
}

func refusalIn(err error) (api.Status, bool) {
	for _, known := range statuses {
		if errors.Is(err, known.cause) {
			return known.status, true
		}
	}
	return 0, false
}

// StatusOf translates an error for an answer. Any that is not listed comes from storage.
// An error for a whole broker call must first pass [Unavailable] or [UnknownOutcome].
func StatusOf(err error) api.Status {
	if err == nil {
		return api.Status_STATUS_OK
	}
	broker.LogDenial(err)
	switch status, refused := refusalIn(err); {
	case refused:
		return status
	case errors.Is(err, errUnknownOutcome):
		return api.Status_STATUS_UNKNOWN_OUTCOME
	case errors.Is(err, errUnavailable):
		return api.Status_STATUS_UNAVAILABLE
	}
	return api.Status_STATUS_STORAGE_ERROR
}

// Explain gives a failure's status, and a message that protobuf can carry.
func Explain(err error) (api.Status, string) { return StatusOf(err), text(fmt.Sprintf("%.1000s", err)) }

// Failure is the answer to a call that failed.
func Failure(err error) *api.Answer {
	status, message := Explain(err)
	return &api.Answer{Status: status, Message: message}
}

// Unavailable marks why a whole request failed with nothing done. It keeps nil.
func Unavailable(err error) error { return mark(errUnavailable, err) }

// UnknownOutcome marks why a whole write failed. It keeps nil.
func UnknownOutcome(err error) error { return mark(errUnknownOutcome, err) }

// mark leaves a refusal as it is, whose message must not invite a retry or doubt the outcome.
func mark(kind, err error) error {
	if _, refused := refusalIn(err); refused || err == nil {
		return err
	}
	return fmt.Errorf("%w: %w", kind, err)
}

// text mends a string from a Kafka client, which unlike protobuf need not send UTF-8.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// Interrupted marks why a call was given up midway, by whether it writes.
func Interrupted(call *api.Call, cause error) error {
	switch call.GetRequest().(type) {
	case *api.Call_Ping, *api.Call_Authenticate, *api.Call_Consume, *api.Call_FetchOffsets, *api.Call_Metadata, *api.Call_DescribeConfigs:
		return Unavailable(cause)
	}
	return UnknownOutcome(cause)
}
