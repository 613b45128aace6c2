// Package annotation declares the annotations and labels that users write. The
// reference page is generated from these declarations.
package annotation

// Doc describes one annotation or label.
type Doc struct {
	Key string
	// On is the kind of object that carries it.
	On string
	// Values is the syntax, and Default what its absence means.
	Values, Default string
	Help            string
	Label           bool
}

var docs []Doc

// Docs lists all declarations.
func Docs() []Doc { return docs }

// declare records doc and returns its key.
func declare(doc Doc) string {
	docs = append(docs, doc)
	return doc.Key
}
