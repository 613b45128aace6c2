package expression

import "testing"

func TestEveryPathOfAnExpressionHasItsStart(t *testing.T) {
	for text, want := range map[string]string{
		"^/admin/(?!public).*": "/admin/", "/admins?/x": "/admin", "/admin.*": "/admin", "/a{0,2}": "/", "/a+": "/a",
		"/a(b|c)": "/a", "/a(b)|/c": "/", "(?i)/admin": "/", "/admin": "/admin", "/?a": "/", `/a\d*`: "/a", "": "/",
	} {
		if got := PathStart(text); got != want {
			t.Errorf("%s starts with %s, want %s", text, got, want)
		}
	}
}
