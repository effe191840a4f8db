package web

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"go.uber.org/zap"

	"varve/frontend/service"
	"varve/protocol/api"
	"varve/protocol/api/apiconnect"
)

// statusHeader names a failure's api.Status, for clients that read no details.
const statusHeader = "Varve-Status"

// codes gives each failure its code for calls, and its HTTP status for the plain routes.
var codes = map[api.Status]struct {
	call  connect.Code
	plain int
}{
	api.Status_STATUS_MALFORMED:           {connect.CodeInvalidArgument, http.StatusBadRequest},
	api.Status_STATUS_INVALID_ARGUMENT:    {connect.CodeInvalidArgument, http.StatusBadRequest},
	api.Status_STATUS_INVALID_TOPIC:       {connect.CodeInvalidArgument, http.StatusBadRequest},
	api.Status_STATUS_INVALID_RECORD:      {connect.CodeInvalidArgument, http.StatusBadRequest},
	api.Status_STATUS_UNKNOWN_TOPIC:       {connect.CodeNotFound, http.StatusNotFound},
	api.Status_STATUS_UNKNOWN_PARTITION:   {connect.CodeNotFound, http.StatusNotFound},
	api.Status_STATUS_OFFSET_OUT_OF_RANGE: {connect.CodeOutOfRange, http.StatusBadRequest},
	api.Status_STATUS_TOPIC_EXISTS:        {connect.CodeAlreadyExists, http.StatusConflict},
	api.Status_STATUS_TOO_LARGE:           {connect.CodeResourceExhausted, http.StatusRequestEntityTooLarge},
	api.Status_STATUS_LIMIT_REACHED:       {connect.CodeResourceExhausted, http.StatusConflict},
	api.Status_STATUS_UNAUTHENTICATED:     {connect.CodeUnauthenticated, http.StatusUnauthorized},
	api.Status_STATUS_FORBIDDEN:           {connect.CodePermissionDenied, http.StatusForbidden},
	api.Status_STATUS_READ_ONLY:           {connect.CodeFailedPrecondition, http.StatusForbidden},
	api.Status_STATUS_GROUP_IN_USE:        {connect.CodeFailedPrecondition, http.StatusConflict},
	api.Status_STATUS_AGAINST_POLICY:      {connect.CodeFailedPrecondition, http.StatusConflict},
	api.Status_STATUS_UNSUPPORTED:         {connect.CodeUnimplemented, http.StatusNotImplemented},
	api.Status_STATUS_UNAVAILABLE:         {connect.CodeUnavailable, http.StatusServiceUnavailable},
	api.Status_STATUS_UNKNOWN_OUTCOME:     {connect.CodeUnknown, http.StatusInternalServerError},
	api.Status_STATUS_STORAGE_ERROR:       {connect.CodeInternal, http.StatusInternalServerError},
}

func (s *Server) count(answer *api.Answer) {
	s.answers.WithLabelValues(answer.GetStatus().String()).Inc()
	if answer.GetStatus() == api.Status_STATUS_STORAGE_ERROR {
		s.cfg.Log.Warn("answering an HTTP request with a storage error", zap.String("error", answer.GetMessage()))
	}
}

func callError(failure *api.Answer) *connect.Error {
	err := connect.NewError(codes[failure.GetStatus()].call, errors.New(failure.GetMessage()))
	err.Meta().Set(statusHeader, failure.GetStatus().String())
	if detail, failed := connect.NewErrorDetail(failure); failed == nil {
		err.AddDetail(detail)
	}
	return err
}

func failureJSON(failure *api.Answer) []byte {
	encoded, _ := json.Marshal(struct { // strings always encode
		Status  string `json:"status"`
		Message string `json:"message"`
	}{failure.GetStatus().String(), failure.GetMessage()})
	return encoded
}

// fail answers a request that never reached the service, in its route's form.
func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	failure := service.Failure(err)
	switch s.count(failure); {
	case strings.HasPrefix(r.URL.Path, "/"+apiconnect.VarveName+"/"):
		_ = s.callErrors.Write(w, r, callError(failure)) // The client has gone.
	case failure.GetStatus() == api.Status_STATUS_UNAVAILABLE && r.Method == http.MethodGet && r.Header.Get("Accept") == eventStream:
		// An EventSource gives up for good at any status but 200, and comes back after
		// a stream that ends. No blank line follows, which could clear its last id.
		w.Header().Set(statusHeader, failure.GetStatus().String())
		replyAs(w, eventStream, http.StatusOK, retryField+": "+string(failureJSON(failure)))
	default:
		replyFailure(w, failure)
	}
}

func replyFailure(w http.ResponseWriter, failure *api.Answer) {
	w.Header().Set(statusHeader, failure.GetStatus().String())
	replyAs(w, "application/json", codes[failure.GetStatus()].plain, string(failureJSON(failure)))
}
