package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// api is one row of the version table, which decides both what ApiVersions
// advertises and which requests are accepted.
type api struct {
	key      kmsg.Key
	min, max int16
	// handle sees that the call is answered. An error closes the connection.
	handle func(*call) error
}

type apiTable []api

func newAPITable() apiTable {
	return apiTable{
		{kmsg.Produce, 0, 13, (*call).produce},
		{kmsg.Fetch, 4, 18, (*call).fetch},
		{kmsg.ListOffsets, 0, 11, inTurn((*call).listOffsets)},
		{kmsg.Metadata, 0, 13, inTurn((*call).metadata)},
		{kmsg.FindCoordinator, 0, 6, inTurn((*call).findCoordinator)},
		{kmsg.ApiVersions, 0, 5, inTurn((*call).apiVersions)},
		{kmsg.CreateTopics, 0, 7, inTurn((*call).createTopics)},
		{kmsg.DeleteTopics, 0, 6, inTurn((*call).deleteTopics)},
		{kmsg.DeleteRecords, 0, 2, inTurn((*call).deleteRecords)},
		{kmsg.InitProducerID, 0, 5, inTurn((*call).initProducerID)},
	}
}

// find returns nil for an API that is not served.
func (t apiTable) find(key kmsg.Key) *api {
	for i := range t {
		if t[i].key == key {
			return &t[i]
		}
	}
	return nil
}

// inTurn adapts a handler that simply returns its response.
func inTurn[R kmsg.Request](answer func(*call, R) (kmsg.Response, error)) func(*call) error {
	return func(c *call) error {
		resp, err := answer(c, c.request.(R))
		if err != nil {
			return err
		}
		return c.respond(resp)
	}
}
