// Package modules embeds the built-in OpenTofu modules.
package modules

import (
	"embed"
	"fmt"
	"path"
)

//go:embed openstack/*.tf aws/*.tf aws-nlb/*.tf
var embedded embed.FS

// Files returns a built-in module's files by name.
func Files(module string) (map[string]string, error) {
	entries, err := embedded.ReadDir(module)
	if err != nil || module == "." {
		return nil, fmt.Errorf("there is no built-in module %q; there are openstack, aws and aws-nlb", module)
	}
	files := map[string]string{}
	for _, entry := range entries {
		data, err := embedded.ReadFile(path.Join(module, entry.Name()))
		if err != nil {
			return nil, err
		}
		files[entry.Name()] = string(data)
	}
	return files, nil
}
