package inspect

import (
	"testing"

	"hawser.dev/hawser/internal/provision/model"
)

func TestARoutesOwnReplyIsDescribedAsItsClientGetsIt(t *testing.T) {
	for want, reply := range map[string]model.Reply{
		"a redirect (301) to https://shop.example:443": {Status: 301, Scheme: "https", Port: 443},
		"a redirect (302) to shop.example/new":         {Status: 302, Path: "/new"},
		"a fixed reply (503)":                          {Status: 503, MediaType: "text/plain"},
	} {
		got := replyRoute(model.Route{Match: model.Match{Host: "shop.example"}, Reply: reply})
		if got.Backend != want || got.Level != OK {
			t.Errorf("got %q at level %v, want %q", got.Backend, got.Level, want)
		}
	}
}
