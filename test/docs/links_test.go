// Package docs checks that the manual leads where it says.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hawser.dev/hawser/test/tool"
)

var (
	codeBlock = regexp.MustCompile("(?s)```.*?```")
	link      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// notInAnchor is what GitHub drops from a heading.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	goFile      = regexp.MustCompile("`([a-z/]+\\.go)`")
	pageName    = regexp.MustCompile(`\bdocs/[a-z/-]+\.md`)
)

var checkout fs.FS

func TestMain(m *testing.M) {
	root, err := tool.Root()
	if err != nil {
		panic(err)
	}
	checkout = os.DirFS(root)
	m.Run()
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(checkout, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// prose returns a page without its code blocks.
func prose(t *testing.T, page string) string { return codeBlock.ReplaceAllString(read(t, page), "") }

func exists(name string) bool {
	_, err := fs.Stat(checkout, name)
	return err == nil
}

func filesIn(t *testing.T, folders ...string) (names []string) {
	t.Helper()
	for _, folder := range folders {
		err := fs.WalkDir(checkout, folder, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				names = append(names, name)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return names
}

func pages(t *testing.T) []string {
	isOther := func(name string) bool { return path.Ext(name) != ".md" }
	return slices.DeleteFunc(filesIn(t, "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs"), isOther)
}

func anchors(t *testing.T, page string) (all []string) {
	for _, found := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		all = append(all, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-"))
	}
	return all
}

func TestEveryLinkLeadsToAFileAndItsHeading(t *testing.T) {
	for _, page := range pages(t) {
		for _, found := range link.FindAllStringSubmatch(prose(t, page), -1) {
			file, anchor, _ := strings.Cut(found[1], "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			switch {
			case strings.Contains(file, "://"):
			case !exists(target):
				t.Errorf("%s links to %s, which does not exist", page, target)
			case anchor != "" && !slices.Contains(anchors(t, target), anchor):
				t.Errorf("%s links to #%s of %s, which has only %q", page, anchor, target, anchors(t, target))
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	readme := prose(t, "README.md")
	for _, page := range pages(t) {
		if page != "README.md" && !strings.Contains(readme, "]("+page+")") {
			t.Errorf("the README does not link to %s", page)
		}
	}
}

func TestTheFilesThatContributingNamesExist(t *testing.T) {
	named := goFile.FindAllStringSubmatch(prose(t, "CONTRIBUTING.md"), -1)
	if len(named) == 0 {
		t.Fatal("it names no file")
	}
	for _, found := range named {
		if !exists("internal/" + found[1]) {
			t.Errorf("there is no internal/%s", found[1])
		}
	}
}

func TestThePagesThatTheProductNamesExist(t *testing.T) {
	for _, name := range filesIn(t, "api", "charts", "config", "internal", "modules", "test/demo") {
		for _, page := range pageName.FindAllString(read(t, name), -1) {
			if !exists(page) {
				t.Errorf("%s names %s, which does not exist", name, page)
			}
		}
	}
}
