package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"hawser.dev/hawser/internal/lenient"
)

const maxFileSize = 1 << 20

// Load reads a configuration file. An empty path gives the defaults. Warnings name the keys that were ignored.
func Load(path string) (*Config, []string, error) {
	if path == "" {
		return Default(), nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, fmt.Errorf("read the configuration: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, nil, fmt.Errorf("read the configuration: %w", err)
	}
	cfg, warnings, err := Parse(data)
	for i := range warnings {
		warnings[i] = path + ": " + warnings[i]
	}
	if err != nil {
		return nil, warnings, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, warnings, nil
}

// Parse reads the text of a configuration file, which is YAML or JSON.
func Parse(data []byte) (*Config, []string, error) {
	if len(data) > maxFileSize {
		return nil, nil, errors.New("the file is larger than 1 MiB; is it the configuration?")
	}
	root, err := onlyDocument(lenient.Text(data))
	if err != nil {
		return nil, nil, err
	}
	if root == nil {
		// Taking it for the defaults would lift every limit of the policy in silence.
		return nil, nil, errors.New("the file is empty, or has only comments, as after a failed write; " +
			"restore it, or write {} in it to run with no settings and no policy")
	}
	cfg := Default()
	// Fields are decoded in the order of Config, so Terraform is complete before the first class copies it.
	d := decoder{inherited: &cfg.Terraform}
	if err := d.decode(setting{Node: root}, cfg); err != nil {
		return nil, nil, err
	}
	if len(d.failures) > 0 {
		return nil, nil, slices.MinFunc(d.failures, byLine)
	}
	var warnings []string
	for _, warning := range slices.SortedStableFunc(slices.Values(d.warnings), byLine) {
		warnings = append(warnings, fmt.Sprintf("line %d: %s", warning.line, warning.text))
	}
	if err := cfg.validate(); err != nil {
		return nil, warnings, err
	}
	return cfg, warnings, nil
}

func (c *Config) validate() error {
	var errs []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	check(c.ClusterName != "" || c.Terraform.SubnetID == "" && len(c.Classes) == 0,
		"cluster-name is missing; it goes into the name of each load balancer")
	check(c.Runs.Parallel >= 1 && c.Runs.Parallel <= 32,
		"runs.parallel is %d; it must be from 1 to 32", c.Runs.Parallel)
	check(c.Runs.Timeout >= time.Second, "runs.timeout must be at least 1s")
	check(c.Runs.DriftInterval == 0 || c.Runs.DriftInterval >= time.Second,
		"runs.drift-interval must be at least 1s, or 0 for never")
	check(c.Runs.GracePeriod >= time.Second, "runs.grace-period must be at least 1s")
	for _, key := range c.Nodes.LeavingTaints {
		check(len(validation.IsQualifiedName(key)) == 0,
			"nodes.leaving-taints has %q; write only a taint's key, without a value or an effect", key)
	}
	check(c.Policy == nil || c.Policy.Rules != nil, "policy has no rules, as in a file that was cut off; "+
		"list them under policy.rules, write `rules: []` to allow nothing, or remove policy to run with none")
	errs = append(errs, c.Terraform.validate("terraform"), c.AWS.validate(), c.Policy.Validate())

	for _, name := range slices.Sorted(maps.Keys(c.HAProxy)) {
		errs = append(errs, c.HAProxy[name].validate(name))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Classes)) {
		class := c.Classes[name]
		class.Module = strings.ToLower(class.Module)
		c.Classes[name] = class
		check(slices.Contains([]string{"", ModuleOpenStack, ModuleAWS}, class.Module),
			"classes.%s.module is %q; the built-in modules are openstack and aws, "+
				"and a ConfigMap goes under template", name, class.Module)
		check(class.Module == "" || class.Template == "", "classes.%s has both module and template; keep one", name)
		_, known := c.Credentials[class.Credentials]
		check(class.Credentials == "" || known,
			"classes.%s.credentials is %q, but there is no credentials.%[2]s", name, class.Credentials)
		if class.Terraform != c.Terraform {
			errs = append(errs, class.Terraform.validate("classes."+name+".terraform"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Credentials)) {
		credentials := c.Credentials[name]
		check(credentials.AWS != nil || credentials.OpenStack != nil,
			"credentials.%s needs an aws or an openstack section", name)
		check(credentials.AWS == nil || credentials.AWS.ExternalID == "" || credentials.AWS.RoleARN != "",
			"credentials.%s.aws.external-id needs a role-arn", name)
	}
	return errors.Join(errs...)
}

// Override sets fields from flat keys, which are spelt as in the file (auth-url) or as variables (OS_AUTH_URL).
// Other keys and empty values are ignored.
func (o *OpenStack) Override(values map[string]string) error {
	for _, written := range slices.Sorted(maps.Keys(values)) {
		key, known := nearestKey(reflect.TypeFor[OpenStack](), strings.TrimPrefix(strings.ToUpper(written), "OS_"))
		if !known {
			continue
		}
		// `kubectl create secret --from-file` keeps the file's last line break.
		value := &yaml.Node{Kind: yaml.ScalarNode, Value: strings.TrimRight(values[written], "\r\n")}
		var d decoder
		if err := d.decode(map[string]setting{key: {Node: value}}, o); err != nil {
			return err
		}
		if len(d.failures) > 0 {
			return fmt.Errorf("%s: %s", written, d.failures[0].text)
		}
	}
	return nil
}

// Or returns o with its unset fields taken from other.
func (o OpenStack) Or(other OpenStack) OpenStack {
	own, fallback := reflect.ValueOf(&o).Elem(), reflect.ValueOf(other)
	for i := range own.NumField() {
		if own.Field(i).IsZero() {
			own.Field(i).Set(fallback.Field(i))
		}
	}
	return o
}
