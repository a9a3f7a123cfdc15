<?xml version="1.0" encoding="UTF-8"?>
<!-- Only names the jars of the ActiveMQ Classic broker that the tests run. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>quorate.interop</groupId>
  <artifactId>activemq</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <activemq.version>6.2.10</activemq.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.activemq</groupId>
      <artifactId>activemq-stomp</artifactId>
      <version>${activemq.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.activemq</groupId>
      <artifactId>activemq-kahadb-store</artifactId>
      <version>${activemq.version}</version>
    </dependency>
  </dependencies>
</project>
