// Package config reads the configuration file. It takes ingress-terraform's file as it is.
package config

import (
	"time"

	"hawser.dev/hawser/internal/policy"
)

// Config is the whole configuration file.
type Config struct {
	ClusterName string                 `json:"cluster-name"`
	Kubernetes  Kubernetes             `json:"kubernetes"`
	OpenStack   OpenStack              `json:"openstack"`
	AWS         AWS                    `json:"aws"`
	HAProxy     map[string]HAProxy     `json:"haproxy"`
	Terraform   Terraform              `json:"terraform"`
	Runs        Runs                   `json:"runs"`
	Classes     map[string]Class       `json:"classes"`
	Credentials map[string]Credentials `json:"credentials"`
	Policy      *policy.Policy         `json:"policy"`
	DrainDelays DrainDelays            `json:"drain-delays"`
	Nodes       Nodes                  `json:"nodes"`
}

// DrainDelays replace the default drain delay behind each kind of load balancer. A binding's own delay wins.
type DrainDelays struct {
	ALB *time.Duration `json:"alb"`
	// NLB also applies while the kind of a target group's load balancer is not known.
	NLB     *time.Duration `json:"nlb"`
	Octavia *time.Duration `json:"octavia"`
	HAProxy *time.Duration `json:"haproxy"`
}

// Nodes says how to tell that a node is about to go.
type Nodes struct {
	// LeavingTaints are the keys of taints that say so, besides those that Hawser knows.
	LeavingTaints []string `json:"leaving-taints"`
}

// Kubernetes says how to reach the cluster when --kubeconfig does not.
type Kubernetes struct {
	APIHost    string `json:"api-host"`
	Kubeconfig string `json:"kubeconfig"`
}

// AWS tunes the AWS cloud of the binding engine.
type AWS struct {
	SubnetCacheTTL time.Duration `json:"subnet-cache-ttl"`
	Budgets        []Budget      `json:"budgets"`
}

// Credentials are a named identity that a binding or an IngressClass can ask for.
type Credentials struct {
	OpenStack *OpenStack      `json:"openstack"`
	AWS       *AWSCredentials `json:"aws"`
}

// AWSCredentials pick an identity other than that of the process's environment.
type AWSCredentials struct {
	Profile         string `json:"profile"`
	CredentialsFile string `json:"credentials-file"`
	RoleARN         string `json:"role-arn"`
	ExternalID      string `json:"external-id"`
}

// OpenStack says how to log in. The field names are those that Go templates know under .AuthOpts.
type OpenStack struct {
	AuthURL                     string `json:"auth-url"`
	UserID                      string `json:"user-id"`
	Username                    string `json:"username"`
	Password                    Secret `json:"password"`
	TenantID                    string `json:"project-id" alias:"tenant-id"`
	TenantName                  string `json:"project-name" alias:"tenant-name"`
	DomainID                    string `json:"domain-id"`
	DomainName                  string `json:"domain-name"`
	TenantDomainID              string `json:"project-domain-id" alias:"tenant-domain-id"`
	TenantDomainName            string `json:"project-domain-name" alias:"tenant-domain-name"`
	UserDomainID                string `json:"user-domain-id"`
	UserDomainName              string `json:"user-domain-name"`
	Region                      string `json:"region" alias:"region-name"`
	ApplicationCredentialID     string `json:"application-credential-id"`
	ApplicationCredentialName   string `json:"application-credential-name"`
	ApplicationCredentialSecret Secret `json:"application-credential-secret"`
	TrustID                     string `json:"trust-id"`
	TrusteeID                   string `json:"trustee-id"`
	TrusteePassword             Secret `json:"trustee-password"`
	CAFile                      string `json:"ca-file" alias:"cacert"`
	CAFileContents              string `json:"ca-file-contents"`
	TLSInsecure                 bool   `json:"tls-insecure" alias:"insecure"`
	EndpointType                string `json:"endpoint-type" alias:"interface"`
	UseClouds                   bool   `json:"use-clouds"`
	CloudsFile                  string `json:"clouds-file"`
	Cloud                       string `json:"cloud"`
	// SecretName names a Secret in Hawser's namespace whose keys override these.
	SecretName string `json:"secret-name"`
}

// Secret is a value that is taken verbatim and never printed by accident.
type Secret string

// String hides the value from logs.
func (Secret) String() string { return "(redacted)" }

// Terraform shapes the load balancers. The section keeps the name that ingress-terraform gave it.
type Terraform struct {
	// Provider is Octavia's provider, such as amphora or ovn.
	Provider             string  `json:"provider"`
	SubnetID             string  `json:"subnet-id"`
	FloatingNetworkID    string  `json:"floating-network-id"`
	FloatingSubnetID     string  `json:"floating-subnet-id"`
	InternalByDefault    bool    `json:"internal-by-default"`
	ManageSecurityGroups bool    `json:"manage-security-groups"`
	CreateMonitor        *bool   `json:"create-monitor,omitempty"`
	MonitorDelay         Seconds `json:"monitor-delay"`
	MonitorTimeout       Seconds `json:"monitor-timeout"`
	MonitorMaxRetries    int     `json:"monitor-max-retries"`

	// An annotation of the same name overrides each of these.
	FlavorID             string `json:"flavor-id,omitempty"`
	AvailabilityZone     string `json:"availability-zone,omitempty"`
	MemberSubnetID       string `json:"member-subnet-id,omitempty"`
	NodeSelector         string `json:"node-selector,omitempty"`
	ConnectionLimit      int    `json:"connection-limit,omitempty"`
	MonitorPath          string `json:"monitor-path,omitempty"`
	BarbicanCertificates string `json:"barbican-certificates,omitempty"`

	// FallbackService is NAMESPACE/NAME:PORT. It gets the requests that no route takes.
	FallbackService string `json:"fallback-service,omitempty"`
}

// Monitors reports whether the built-in module checks HTTP and TCP pools, which it does unless it is told not to.
func (t Terraform) Monitors() bool { return t.CreateMonitor == nil || *t.CreateMonitor }

// Seconds is written as a bare number or as a duration.
type Seconds int

// Runs limits OpenTofu.
type Runs struct {
	Parallel      int           `json:"parallel"`
	Timeout       time.Duration `json:"timeout"`
	DriftInterval time.Duration `json:"drift-interval"`
	// GracePeriod should equal the pod's terminationGracePeriodSeconds.
	GracePeriod time.Duration `json:"grace-period"`
}

// The built-in modules.
const (
	ModuleOpenStack = "openstack"
	ModuleAWS       = "aws"
	// ModuleNLB is what a class of the module aws builds for a Service.
	ModuleNLB = "aws-nlb"
)

// Class holds the settings of the IngressClass of the same name.
type Class struct {
	// Module names a built-in module, and Template a ConfigMap in Hawser's namespace. At most one is set.
	Module      string         `json:"module"`
	Template    string         `json:"template"`
	Variables   map[string]any `json:"variables"`
	Credentials string         `json:"credentials"`
	// Terraform starts as a copy of the top-level section.
	Terraform Terraform `json:"terraform"`
}

// Default is the configuration without a file.
func Default() *Config {
	return &Config{
		AWS:       AWS{SubnetCacheTTL: 5 * time.Minute},
		Terraform: Terraform{MonitorDelay: 5, MonitorTimeout: 3, MonitorMaxRetries: 3},
		Runs: Runs{
			Parallel: 4, Timeout: 30 * time.Minute, DriftInterval: 10 * time.Minute, GracePeriod: 5 * time.Minute,
		},
	}
}

// ServesIngresses reports whether the file asks for provisioning. Credentials alone only serve bindings.
func (c *Config) ServesIngresses() bool {
	return c.ClusterName != ""
}

// Class returns the settings for an IngressClass, which needs no entry of its own.
func (c *Config) Class(name string) Class {
	if class, ok := c.Classes[name]; ok {
		return class
	}
	return Class{Terraform: c.Terraform}
}
