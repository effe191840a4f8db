package service

import "varve/protocol/api"

var callRequests = new(api.Call).ProtoReflect().Descriptor().Oneofs().ByName("request")

// CallName labels a call in metrics, by the field that it has set.
func CallName(call *api.Call) string {
	if field := call.ProtoReflect().WhichOneof(callRequests); field != nil {
		return string(field.Name())
	}
	return "unknown"
}
